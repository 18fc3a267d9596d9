//go:build !race

package core

func raceSync() {}
