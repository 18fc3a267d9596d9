package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/settings"
)

// childFD is the first descriptor after the standard ones: the keeper's link to its
// parent, and a rank's socket to the keeper.
const childFD = 3

// A plan is a Job that has been checked, as one keeper gets it.
type plan struct {
	Argv, Env        []string
	Size             int
	AtRoot           bool // the ranks meet at a root, not through PMI
	Bind, WholeCores bool
	Label, KeepGoing bool
	Grace, Timeout   time.Duration

	// The keeper's own ranks. The top keeper has no Host, and no ranks if there are hosts.
	Host         Host
	First, Ranks int

	Below                     []share
	Dir, SSH, Agent           string
	Fanout                    int
	PeerTimeout, LoginTimeout time.Duration
}

func (p plan) isTop() bool { return p.Host.Name == "" }

// below returns the plan of the keeper on the first of shares.
func (p plan) below(shares []share) *plan {
	p.Host, p.First, p.Ranks, p.Below = shares[0].Host, shares[0].First, shares[0].Ranks, shares[1:]
	return &p
}

func newPlan(job Job, environ []string) (plan, error) {
	p := plan{
		Argv: job.Argv, Size: job.Ranks, Ranks: job.Ranks,
		Bind: job.Bind, WholeCores: job.WholeCores, Label: job.Label, KeepGoing: job.KeepGoing, Grace: job.Grace, Timeout: job.Timeout,
	}
	switch {
	case job.Ranks < 0 || job.Ranks > settings.MaxSize || job.Ranks == 0 && len(job.Hosts) == 0:
		return p, fmt.Errorf("the number of ranks must be from 1 to %d, not %d", settings.MaxSize, job.Ranks)
	case job.Ranks > maxHostRanks && len(job.Hosts) == 0:
		return p, fmt.Errorf("%d ranks are too many for one host, which runs %d at most; lower -n, or give --hosts", job.Ranks, maxHostRanks)
	case job.Grace < 0:
		return p, fmt.Errorf("the grace period cannot be negative, as %v is", job.Grace)
	case job.Timeout < 0:
		return p, fmt.Errorf("the timeout cannot be negative, as %v is", job.Timeout)
	case len(job.Argv) == 0:
		return p, errors.New("name a program to run")
	}

	if p.Env = without(environ, rankVariables...); len(job.Hosts) > 0 {
		p.Env = without(p.Env, hostVariables...)
	}
	p.Env = overlay(p.Env, job.Env)
	s, err := settings.Load(p.Env)
	if err != nil {
		return p, err
	}
	p.AtRoot, p.First = s.Root != "", max(s.Rank, 0)
	switch {
	case len(job.Hosts) > 0 && (p.AtRoot || s.Rank >= 0 || s.Size > 0):
		return p, errors.New("--root, --rank and --size are for starting each host's ranks separately; with a list of hosts, leave them out")
	case !p.AtRoot && (s.Rank >= 0 || s.Size > 0):
		return p, errors.New("--rank and --size are for a job on several hosts, and need --root; -n sets the number of ranks here")
	case !p.AtRoot: // The job makes its own secret, and one in the environment is for the ranks' Listen and Dial.
	case s.Size == 0 || s.Secret == "":
		return p, fmt.Errorf("--root needs --size, and either --secret-file or %s", settings.Secret)
	case p.First+p.Ranks > s.Size:
		return p, fmt.Errorf("ranks %d to %d do not fit in a job of --size %d", p.First, p.First+p.Ranks-1, s.Size)
	}
	p.Env = without(p.Env, settings.Rank)
	if len(job.Hosts) > 0 {
		err = p.spread(job, s.PeerTimeout)
	}
	return p, err
}

// spread hands all the ranks to job.Hosts.
func (p *plan) spread(job Job, peerTimeout time.Duration) (err error) {
	if job.Fanout < 0 {
		return fmt.Errorf("the fan-out cannot be negative, as %d is", job.Fanout)
	}
	if p.Below, err = place(job.Hosts, job.Ranks); err != nil {
		return err
	}
	for _, s := range p.Below {
		if s.Ranks > maxHostRanks {
			return fmt.Errorf("%d ranks are too many for %s, as a host runs %d at most", s.Ranks, s.Host, maxHostRanks)
		}
	}
	p.Size, p.Ranks = countRanks(p.Below), 0
	p.SSH, p.Fanout = cmp.Or(strings.TrimSpace(job.SSH), DefaultSSH), cmp.Or(job.Fanout, DefaultFanout)
	p.PeerTimeout, p.LoginTimeout = peerTimeout, max(peerTimeout, settings.DefaultPeerTimeout)
	if p.Dir, err = os.Getwd(); err != nil {
		return fmt.Errorf("finding the working directory: %w", err)
	}
	if p.Agent = job.Agent; p.Agent == "" {
		p.Agent, err = os.Executable()
	}
	return err
}
