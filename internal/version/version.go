// Package version names this build.
package version

const (
	// Product is the name that clients and operators see.
	Product = "StowMQ"
	// RabbitMQ is the release whose behaviour StowMQ follows. Clients and tools
	// that switch features on by server version are given this one.
	RabbitMQ = "4.2.0"
)

// Version is set by the linker in `make build` and never changes afterwards.
var Version = "dev"
