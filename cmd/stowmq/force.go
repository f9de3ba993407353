package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

// peerDialTimeout is how long a node may take to show that it is not gone.
const peerDialTimeout = 2 * time.Second

const afterForcing = `Start the node as before. It founds a new cluster, and serves at once. Then start the other
nodes with empty data directories, and its replicated queues gain members again. A node of the old
cluster stops for good as soon as it and the new one can reach each other.`

func newForceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "force-alone",
		Short: "Make a stopped node go on without the rest of its cluster",
		Long: `Take a stopped node out of a cluster whose majority is gone for good. It keeps its
definitions, its own queues and its replicas, and loses whatever only the others had.
This cannot be undone, so first save the directory with 'stowmq backup'.

Without --yes it only lists what may be missing, and exits with status 1. If it is
interrupted, run it again.

` + afterForcing,
		Args: cobra.NoArgs,
	}
	dir := addDataDirFlag(cmd)
	isAgreed := cmd.Flags().Bool("yes", false, "accept the losses, and change the directory")
	ignoresPeers := cmd.Flags().Bool("ignore-open-ports", false, "go on although something listens at another node's address, such as a proxy")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := findDataFile(*dir)
		if err == nil {
			err = refuseRoot(file)
		}
		if err != nil {
			return err
		}
		survivor, err := rehearseForcing(cmd, *dir)
		if err != nil {
			return err
		}
		if survivor.WasDetached {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "This node has been forced already.\n"+afterForcing)
			return err
		}
		if listening := findListening(cmd.Context(), survivor.Others, cmd.OutOrStdout()); len(listening) > 0 && !*ignoresPeers {
			return fmt.Errorf("nothing was changed, since other nodes seem to be running: %s. Stop them first, or give --ignore-open-ports if that is something else",
				terminal.Printable(strings.Join(listening, ", ")))
		}
		if !*isAgreed {
			return errors.New("nothing was changed. To accept this and go on alone, run it again with --yes")
		}
		if err := cluster.ForceAlone(eventlog.CommandActor(), quietStore(*dir)); err != nil {
			return fmt.Errorf("the node has not been forced, and this must be run again: %w", explainLock(err))
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Node '%s' has left its cluster.\n%s\n", terminal.Printable(survivor.Name), afterForcing)
		return err
	}
	return cmd
}

// rehearseForcing forces a copy, and prints what that lacks. So whatever would
// stop the real thing halfway does so while the directory is untouched.
func rehearseForcing(cmd *cobra.Command, dir string) (*cluster.Survivor, error) {
	stopped, err := openStopped(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stopped.Close() }() // it was only read
	if stopped.Survivor == nil {
		return nil, fmt.Errorf("data directory %s: %w", dir, cluster.ErrNotNode)
	}
	summary := stopped.Summary()
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "The node holds %d message(s) and %d queue(s).\n%s", summary.Messages, summary.Queues, describeGaps(stopped))
	return stopped.Survivor, err
}

// findListening returns the nodes whose cluster ports are open, and tells out what became of the
// others. A cluster that still runs would be stopped by the forced node, with newer data than that has.
func findListening(ctx context.Context, peers []config.Peer, out io.Writer) (listening []string) {
	failures := make([]error, len(peers))
	var dials sync.WaitGroup
	for i, peer := range peers {
		dials.Go(func() {
			dialer := net.Dialer{Timeout: peerDialTimeout}
			conn, err := dialer.DialContext(ctx, "tcp", peer.Addr)
			if err == nil {
				conn.Close()
			}
			failures[i] = err
		})
	}
	dials.Wait()
	for i, peer := range peers {
		if failures[i] == nil {
			listening = append(listening, peer.Name+" at "+peer.Addr)
		} else {
			// A network that is cut looks the same as a node that is gone, and only the operator can tell.
			_, _ = fmt.Fprintln(out, terminal.Printable(fmt.Sprintf("Not reached: %s at %s: %v", peer.Name, peer.Addr, failures[i])))
		}
	}
	return listening
}
