// Package install holds only tests: of the release archives, go install and go get, as a
// user who is not root and has no checkout, and of arm64 under qemu-user. They build tryst
// several times over, so they run only with the flag -install, as scripts/test-install gives it.
// It is a part of tryst's own tests, not API.
package install
