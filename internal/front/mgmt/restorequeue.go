package mgmt

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

func restoreQueue(c *call) error {
	to := backup.QueueName{VHost: c.params["vhost"], Name: c.params["queue"]}
	from := backup.QueueName{VHost: cmp.Or(c.query.Get("from_vhost"), to.VHost), Name: cmp.Or(c.query.Get("from_queue"), to.Name)}
	skip, err := strconv.ParseUint(cmp.Or(c.query.Get("skip"), "0"), 10, 63)
	if err != nil {
		return badRequest("skip must be a number of messages")
	}
	restore := backup.QueueRestore{
		Broker: c.Broker, By: c.by(), From: from, To: to, Append: c.flag("append"), Bind: c.flag("bind"), Skip: int64(skip),
		Dir: c.Config.DataDir, MayGoOn: c.mayPublish,
	}
	restoreDeadline := c.liftDeadline()
	done, err := restore.Run(c.r.Context(), watchUpload(c))
	restoreDeadline()
	if err != nil {
		return explainRestore(&restore, &done, err)
	}
	return c.send(http.StatusOK, mgmtapi.RestoredQueue{
		Taken: done.Taken.UTC(), Messages: done.Stored, Declared: done.IsDeclared, Bindings: done.Bindings, Warnings: orEmpty(done.Warnings),
	})
}

// explainRestore adds to the error of a restore how far that had got, and how to go on.
func explainRestore(restore *backup.QueueRestore, done *backup.RestoredQueue, err error) error {
	f := *asFailure(explainCancel(err))
	if !done.HasChanged() {
		f.reason = "Nothing was restored: " + f.reason
		return &f
	}
	next := restore.Skip + done.Stored
	f.reason = fmt.Sprintf("The restore has stopped: %s. The first %d message(s) are restored, and %d are left", f.reason, next, done.Left)
	if done.Uncertain > 0 {
		f.reason += fmt.Sprintf(", of which up to %d may be in the queue already", done.Uncertain)
	}
	f.reason += fmt.Sprintf(". Go on with --append --skip %d", next)
	if restore.Bind || done.IsDeclared && restore.From == restore.To {
		f.reason += " --bind"
	}
	return &f
}

// watchUpload returns the request's body, with a limit on each read in place of the server's on the whole.
func watchUpload(c *call) io.ReadCloser { return upload{c.r.Body, http.NewResponseController(c.w)} }

type upload struct {
	io.ReadCloser
	control *http.ResponseController
}

func (u upload) Read(p []byte) (int, error) {
	_ = u.control.SetReadDeadline(time.Now().Add(backup.MaxStall)) // fails only for a connection that has none
	// The server goes on reading after the body's end, and takes a timeout there for a caller that has gone.
	defer func() { _ = u.control.SetReadDeadline(time.Time{}) }()
	return u.ReadCloser.Read(p)
}
