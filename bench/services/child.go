package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// childVariable holds what another process of this program is to do.
const childVariable = "SERVICES_CHILD"

// The roles of servers.
const (
	echoing   = "echo"
	sinking   = "sink"
	calling   = "grpc"
	computing = "compute" // It echoes, while a goroutine for each processor computes for ever.
	handling  = "handle"  // It echoes, and computes for about a millisecond first if a message begins with 1.
)

// The roles of a server's other clients.
const (
	idling  = "idle"
	loading = "load" // Two clients for each processor keep the server computing.
)

type child struct{ *exec.Cmd }

// startChild returns once the child is ready, with the address that it serves or uses.
func startChild(role string, via carrier, address string, size int) (c child, ready string, err error) {
	c.Cmd = exec.Command("/proc/self/exe")
	c.Env, c.Stderr = append(os.Environ(), fmt.Sprint(childVariable, "=", role, " ", via, " ", size, " ", address)), os.Stderr
	c.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := c.StdoutPipe()
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		return c, "", err
	}
	if _, err := fmt.Fscanln(output, &ready); err != nil {
		c.stop()
		return c, "", fmt.Errorf("the process that is to %s did not start: %w", role, err)
	}
	return c, ready, nil
}

func (c child) stop() {
	_ = c.Process.Kill()
	_ = c.Wait() // It was killed.
}

// beChild returns nil at once in a process that is none.
func beChild() error {
	var role, address string
	var via carrier
	var size int
	if n, _ := fmt.Sscan(os.Getenv(childVariable), &role, &via, &size, &address); n == 0 {
		return nil
	}
	ctx := context.Background()
	if role == idling || role == loading {
		return accompany(ctx, role, via, address, size)
	}
	l, err := via.listen(ctx)
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	if role == calling {
		return newCallServer().Serve(l)
	}
	for i := 0; role == computing && i < runtime.GOMAXPROCS(0); i++ {
		go func() {
			for {
				compute()
			}
		}()
	}
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go handle(conn, role, size)
	}
}

var food [2 << 20]byte

func compute() { sha256.Sum256(food[:]) }

func handle(conn net.Conn, role string, size int) {
	defer conn.Close()
	message := make([]byte, size)
	for _, err := conn.Write(message[:1]); err == nil; {
		_, err = io.ReadFull(conn, message)
		marked := message[0] == 1
		message[0] = 0
		if marked && role == handling {
			compute()
		}
		switch {
		case err != nil:
		case role != sinking:
			_, err = conn.Write(message)
		case marked:
			_, err = conn.Write(message[:1])
		}
	}
}

// accompany connects the other clients of a server.
func accompany(ctx context.Context, role string, via carrier, address string, count int) error {
	if role == loading {
		count = 2 * runtime.GOMAXPROCS(0)
	}
	clients := make([]*echoer, count)
	for i := range clients {
		conn, err := via.open(ctx, address)
		if err != nil {
			return err
		}
		clients[i] = &echoer{conn, make([]byte, smallEcho.size)}
	}
	fmt.Println(address)
	failed := make(chan error)
	for _, c := range clients {
		go func() {
			var err error
			for err == nil && role == loading {
				c.message[0] = 1
				err = c.Do()
			}
			if err == nil {
				_, err = c.Read(c.message)
			}
			failed <- err
		}()
	}
	return <-failed
}
