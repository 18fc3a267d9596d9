// Blobstore is a service: a server keeps blobs in memory under their SHA-256 digests, and clients
// come and go. Each client puts blobs of 4 KiB to 64 MiB, gets them back, and checks them. One that is
// killed in the middle of a transfer leaves no part of a blob behind, and holds up nobody.
//
//	go build ./examples/blobstore
//	export TRYST_SECRET=$(head -c 24 /dev/urandom | base64)
//	./blobstore -serve localhost:7400 &
//	./blobstore -die localhost:7400   # the shell reports that it was killed
//	./blobstore localhost:7400
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// The tag of a message says what it holds.
const (
	putTag     = iota // a blob, to which the answer is its digest
	getTag            // a digest, to which the answer is its blob
	answerTag         // that answer
	missingTag        // nothing, in place of a blob that the server does not have
)

const (
	server, client = 0, 1 // These are the ranks of every connection.

	smallest, largest = 4 << 10, 64 << 20
)

func main() {
	serving := flag.Bool("serve", false, "be the server, until interrupted")
	dies := flag.Bool("die", false, "be a client that kills itself in the middle of a transfer")
	upTo := flag.Int("largest", largest, "the `bytes` of a client's largest blob")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: TRYST_SECRET=... blobstore [-serve | -die] [-largest %d..%d] HOST:PORT\n", smallest, largest)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 || *upTo < smallest || *upTo > largest {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *serving {
		err = serve(ctx, flag.Arg(0))
	} else {
		err = visit(ctx, flag.Arg(0), *upTo, *dies)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
