package ctl

import "context"

// Locate returns the data directory of the broker that a command would reach,
// given the value of --data-dir, which may be empty.
func Locate(ctx context.Context, dataDir string) (string, error) {
	c := newClient(ctx, dataDir)
	conn, dir, err := c.dial()
	if err != nil {
		return "", err
	}
	return dir, conn.Close()
}
