package main

import (
	"context"
	"errors"
	"io"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/internal/test/softverbs"
)

const adapterName = "soft0"

// verbsRows lists the rows in which tryst and UCX's rc_verbs run on the software adapter.
func (o options) verbsRows() (rows []*row) {
	add := func(a arena, what string, target float64, size int) *row {
		name := a.name + "/" + what + "/" + bench.FormatSize(size)
		rows = append(rows, &row{name: name, arena: a, targets: targets{installed: target}, times: map[*contender][]float64{}})
		return rows[len(rows)-1]
	}
	for _, way := range []struct {
		arena
		target float64
	}{{verbs, 0.9}, {verbsBySend, 1.25}} {
		for _, size := range []int{8, 128, KiB} {
			add(way.arena, "pingpong", way.target, size).Case = bench.Case{Kind: bench.PingPong, Size: size}
		}
		for i, style := range []string{"wildcards", "roomy", "pending", "probe", "test", "waitall"} {
			add(way.arena, "pingpong-"+style, way.target, 8).kernel = o.sized(kernel{Shape: wildcards + shape(i), Figure: oneHop}, 8)
		}
	}
	add(verbs, "pingpong", 1, 8*KiB).Case = bench.Case{Kind: bench.PingPong, Size: 8 * KiB}
	for _, size := range []int{8, KiB} {
		add(verbs, "stream", 1, size).Case = bench.Case{Kind: bench.Stream, Size: size, Method: bench.Method{Window: 64}}
	}
	for _, size := range []int{64 * KiB, MiB, 4 * MiB} {
		add(verbsNoCopy, "pingpong", 1, size).kernel = o.sized(kernel{Shape: unread, Figure: oneHop}, size)
	}
	return rows
}

// onAdapter runs a job on a fabric of its own.
func onAdapter(a arena, run func(*softverbs.Fabric) error) error {
	device := softverbs.InfiniBand(adapterName, 1)
	device.RefusesRings, device.SkipsCopies = a.refusesRings, a.skipsCopies
	fabric, err := softverbs.New(device)
	if err != nil {
		return err
	}
	return errors.Join(run(fabric), fabric.Close())
}

// verbsContenders holds Open MPI to UCX's rc_verbs. UCX also needs TCP, to connect its queue pairs.
func (lib library) verbsContenders(a arena) []*contender {
	if !lib.openMPI {
		return nil
	}
	env := []string{
		"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any", "OMPI_MCA_btl=self", "OMPI_MCA_osc=^ucx",
		`UCX_TLS=\rc_verbs,tcp,self`, "UCX_NET_DEVICES=" + adapterName + ":1,lo", "UCX_MODULES=ib",
	}
	if a.skipsCopies {
		// UCX would send 64 KiB eagerly, as SENDs, whose bytes the adapter does copy.
		env = append(env, "UCX_RNDV_THRESH=32k")
	}
	return []*contender{{name: lib.name + "-ucx", arena: a, run: func(ctx context.Context, socket string, output io.Writer) error {
		return onAdapter(a, func(fabric *softverbs.Fabric) error {
			return lib.runner(a, env, fabric.PreloadEnv())(ctx, socket, output)
		})
	}}}
}
