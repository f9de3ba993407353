// Package faults holds only tests. They run a whole broker behind real sockets
// and give it a failing disk, too little memory, too few descriptors and clients
// that misbehave. docs/guarantees.md says what must hold through all that.
package faults
