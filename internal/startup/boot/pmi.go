package boot

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

const (
	secretKey = "tryst-secret"
	// Slurm takes values of 512 characters at most, so a card goes in pieces, all
	// but the last of which end in morePieces.
	pieceSize  = 500
	morePieces = "."
	maxPieces  = maxCard*4/3/pieceSize + 1
)

// isOneHost reads a mapping, which is a list of (first host, hosts, ranks on each).
func isOneHost(mapping string) bool {
	blocks := strings.Count(mapping, ",(")
	return strings.HasPrefix(mapping, "(vector,(") && strings.HasSuffix(mapping, "))") && strings.Count(mapping, ",(0,1,") == blocks
}

// A pmiJob keeps cards in the launcher's key-value store.
type pmiJob struct {
	member
	client    *pmiClient
	store     string
	exchanged bool
	leaving   string // fields for the finalize command
	closing   sync.Once
}

func joinPMI(ctx context.Context, env environment) (Job, error) {
	size, err := env.number(pmi.Size, 1, settings.MaxSize)
	if err != nil {
		return nil, err
	}
	rank, err := env.number(pmi.Rank, 0, size-1)
	if err != nil {
		return nil, err
	}
	fd, err := env.number(pmi.FD, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	client, err := newPMIClient(fd)
	if err != nil {
		return nil, err
	}
	j := &pmiJob{member: member{rank: rank, size: size}, client: client}
	if err := j.start(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *pmiJob) start(ctx context.Context) error {
	if _, err := j.client.call(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	reply, err := j.client.call(ctx, "get_my_kvsname", "my_kvsname")
	if err != nil {
		return err
	}
	j.store = reply["kvsname"]
	if j.rank == 0 {
		if err := j.put(ctx, secretKey, rand.Text()); err != nil {
			return err
		}
	}
	if err := j.barrier(ctx); err != nil {
		return err
	}
	secret, err := j.get(ctx, secretKey)
	if err != nil {
		return err
	}
	j.secret = []byte(secret)
	mapping, _ := j.get(ctx, pmi.MappingKey) // a launcher need not have one
	j.oneHost = j.size == 1 || isOneHost(mapping)
	return nil
}

func (j *pmiJob) Exchange(ctx context.Context, card string) error {
	if err := checkCard(card); err != nil {
		return err
	}
	rest := base64.RawURLEncoding.EncodeToString([]byte(card))
	for i := 0; ; i++ {
		n := min(len(rest), pieceSize)
		piece := "c" + rest[:n] // a value cannot be empty
		if rest = rest[n:]; rest != "" {
			piece += morePieces
		}
		if err := j.put(ctx, pieceKey(j.rank, i), piece); err != nil {
			return err
		}
		if rest == "" {
			break
		}
	}
	if err := j.barrier(ctx); err != nil {
		return err
	}
	j.exchanged = true
	if j.store == pmi.OwnStore {
		j.client.sayStarted(ctx)
	}
	return nil
}

func (j *pmiJob) Card(ctx context.Context, rank int) (string, error) {
	encoded := ""
	for i := range maxPieces {
		value, err := j.get(ctx, pieceKey(rank, i))
		if err != nil {
			return "", err
		}
		piece, more := strings.CutSuffix(value[1:], morePieces)
		if encoded += piece; !more {
			card, err := base64.RawURLEncoding.DecodeString(encoded)
			return string(card), errors.Join(err, checkCard(string(card)))
		}
	}
	return "", fmt.Errorf("the card of rank %d is over the limit of %d bytes", rank, maxCard)
}

func pieceKey(rank, i int) string { return fmt.Sprintf("tryst-%d-%d", rank, i) }

// NoteLeaving has the job's Close tell tryst run that this rank began to leave now, and
// which ranks it knew to be dead. Other launchers are told nothing.
func NoteLeaving(job Job, dead []int) {
	if j, ok := job.(*pmiJob); ok && j.store == pmi.OwnStore {
		j.leaving = " " + pmi.Leaving{At: time.Now(), Dead: dead}.Fields()
	}
}

// Close says goodbye, without which Hydra ends the whole job. A rank that did
// not finish starting leaves without, since the others would wait for it.
func (j *pmiJob) Close() (err error) {
	j.closing.Do(func() {
		if j.exchanged {
			j.client.finalize(j.leaving)
		}
		err = j.client.socket.Close()
	})
	return err
}

func (j *pmiJob) put(ctx context.Context, key, value string) error {
	_, err := j.client.call(ctx, "put kvsname="+j.store+" key="+key+" value="+value, "put_result")
	return err
}

// get never returns an empty value.
func (j *pmiJob) get(ctx context.Context, key string) (string, error) {
	reply, err := j.client.call(ctx, "get kvsname="+j.store+" key="+key, "get_result")
	if err == nil && reply["value"] == "" {
		err = fmt.Errorf("the launcher has no value for %s", key)
	}
	return reply["value"], err
}

func (j *pmiJob) barrier(ctx context.Context) error {
	if _, err := j.client.call(ctx, "barrier_in", "barrier_out"); err != nil {
		return fmt.Errorf("waiting for the other ranks: %w", err)
	}
	return nil
}
