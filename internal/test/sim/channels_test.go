package sim

import "testing"

func TestRandomChannels(t *testing.T) { trySeeds(t, runChannels, channelBranches, 3) }
