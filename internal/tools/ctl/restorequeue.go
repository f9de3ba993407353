package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var restoreQueueCommand = command{
	name: "restore_queue", usage: "FILE QUEUE", timeout: noTimeout, run: restoreQueue,
	summary: "Restore one queue of a backup, or with - of standard input, into the running broker.\n\n" +
		"-p names its virtual host in the backup. The whole file is verified first. Then the queue is declared as it\n" +
		"was, and gets its messages in their order, and under its own name its bindings. A queue that exists is\n" +
		"refused without --append. There is no timeout unless one is given",
	flags: func(f *pflag.FlagSet) {
		f.String("as", "", "restore it under another `NAME`, without bindings")
		f.String("to-vhost", "", "restore it into another `VHOST`, without bindings")
		f.Bool("append", false, "if the queue exists, add the messages behind those that it holds")
		f.Bool("bind", false, "with --append, restore its bindings too")
		f.Uint64("skip", 0, "leave out the first `N` messages, to go on with a restore that has stopped")
	},
}

func restoreQueue(c *call) error {
	vhost, name := cmp.Or(c.text("to-vhost"), c.vhost), cmp.Or(c.text("as"), c.args[1])
	if c.args[1] == "" {
		return usagef("the queue needs a name")
	}
	if err := c.needVHost(vhost); err != nil {
		return err
	}
	in := c.in
	if c.args[0] != "-" {
		file, err := os.Open(c.args[0])
		if err != nil {
			return failf(statusData, "%v", err)
		}
		defer func() { _ = file.Close() }() // it was only read
		in = file
	}
	c.banner("Restoring queue '%s' in vhost '%s' ...", name, vhost)
	defer c.endAtSignal()() // so that the user hears what may have been restored
	query := url.Values{"from_vhost": {c.vhost}, "from_queue": {c.args[1]}, "append": {c.text("append")}, "skip": {c.text("skip")}}
	query.Set("bind", c.text("bind"))
	done, err := c.upload(path("queues", vhost, name, "restore")+"?"+query.Encode(), in)
	if err != nil {
		return err
	}
	for _, warning := range done.Warnings {
		c.warn(warning)
	}
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(done))
	} else {
		c.say("Restored %d message(s) and %d binding(s), as of %s.", done.Messages, done.Bindings, done.Taken.Format(time.RFC3339))
	}
	return nil
}

func (c *call) upload(target string, backup io.Reader) (done mgmtapi.RestoredQueue, err error) {
	source := &endWatcher{Reader: backup}
	answer, err := c.stream(http.MethodPost, target, nil, source)
	if _, isRefusal := errors.AsType[*refusal](err); isRefusal {
		return done, badRequestAs(statusData, err)
	}
	if err == nil {
		defer answer.Body.Close()
		err = json.NewDecoder(answer.Body).Decode(&done)
	}
	switch {
	case err == nil:
		return done, nil
	case !source.hasEnded.Load():
		return done, failf(statusUnavailable, "Nothing was restored, since the backup could not be sent: %v", err)
	}
	return done, failf(statusUnavailable, "The broker has not answered: %v. The queue may hold the first of the messages. "+
		"If list_events shows this restore, go on with --append, and its skip_next as --skip. Add --bind if the restore has declared the queue.", err)
}

// endWatcher tells whether all has been read. A transport may go on reading after it has failed.
type endWatcher struct {
	io.Reader
	hasEnded atomic.Bool
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		w.hasEnded.Store(true)
	}
	return n, err
}
