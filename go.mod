module github.com/tryst/tryst

go 1.26

require (
	github.com/Mellanox/rdmamap v1.2.0 // indirect
	github.com/vishvananda/netlink v1.3.1 // indirect
	github.com/vishvananda/netns v0.0.5 // indirect
	golang.org/x/sys v0.42.0 // indirect
)
