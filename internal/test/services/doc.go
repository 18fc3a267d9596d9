// Package services tests Listen and Dial as a whole: clients that come and go, die, stop, flood and send
// nonsense. The conformance suite holds one connection to the rules of ranks.
package services
