package main

import (
	"bytes"
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const echoMethod = "/bench.Echo/Echo"

// newCallServer has one method, which returns its argument.
func newCallServer() *grpc.Server {
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "bench.Echo", Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			message := new(wrapperspb.BytesValue)
			return message, decode(message)
		},
	}}}, nil)
	return server
}

type caller struct {
	*grpc.ClientConn
	ctx     context.Context
	out, in wrapperspb.BytesValue
}

func newCaller(ctx context.Context, via carrier, address string, size int) (*caller, error) {
	conn, err := grpc.NewClient("passthrough:///server", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return via.dial(ctx, address) }))
	c := &caller{ClientConn: conn, ctx: ctx}
	c.out.Value = bytes.Repeat([]byte("abc"), size)[:size]
	return c, err
}

func (c *caller) Do() error { return c.Invoke(c.ctx, echoMethod, &c.out, &c.in) }

func (c *caller) Finish() error {
	if !bytes.Equal(c.in.GetValue(), c.out.GetValue()) {
		return errors.New("a call has returned other bytes")
	}
	return nil
}
