package manual

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// wantReply starts a server, and checks what its client prints. Both get a free port in place of the manual's.
func wantReply(t *testing.T, serverCode, clientCode, want string) {
	t.Helper()
	// The listener keeps the port from others while the programs are built.
	listener, err := net.Listen("tcp", "localhost:0")
	ok(t, err)
	onFreePort := strings.NewReplacer("localhost:7000", listener.Addr().String())
	serverProgram, clientProgram := build(t, onFreePort.Replace(serverCode)), build(t, onFreePort.Replace(clientCode))
	ok(t, listener.Close())

	t.Setenv("TRYST_SECRET", "a secret that only this test knows")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	server := exec.CommandContext(ctx, serverProgram)
	server.Stderr = os.Stderr
	defer func() {
		cancel()
		_ = server.Wait() // The server has been killed, unless it had finished.
	}()
	ok(t, server.Start())

	for {
		output, err := exec.CommandContext(ctx, clientProgram).CombinedOutput()
		if err != nil && strings.Contains(string(output), "connection refused") {
			time.Sleep(10 * time.Millisecond) // The server does not listen yet.
			continue
		}
		if err != nil || string(output) != want {
			t.Errorf("%v\n%swant:\n%s", err, output, want)
		}
		return
	}
}

func TestReadmeService(t *testing.T) {
	code, _ := block(t, readme, "func serve(")
	wantReply(t, withMain(code, "serve(ctx)"), withMain(code, "call(ctx)"), "hello\n")
}

func TestTutorialService(t *testing.T) {
	server, _ := block(t, tutorial, "engine.Listen(")
	client, want := block(t, tutorial, "engine.Dial(")
	wantReply(t, server, client, want)
}
