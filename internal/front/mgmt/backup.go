package mgmt

import (
	"errors"
	"mime"
	"net/http"
	"time"

	"github.com/stowmq/stowmq/internal/backup"
)

func getBackup(c *call) error {
	if c.r.Method == http.MethodHead {
		describeBackup(c.w.Header())
		return nil
	}
	captured, err := c.backups.Capture(c.r.Context())
	if err != nil {
		return unavailable("Cannot take a backup: " + translate(err).Error())
	}
	defer captured.Close()
	describeBackup(c.w.Header())
	err = captured.Write(stallGuard{c.w, http.NewResponseController(c.w)})
	c.record(captured.Event(err))
	if err != nil {
		// The status has gone. Only a broken connection tells a client that does not
		// read the archive, which has the reason.
		panic(http.ErrAbortHandler)
	}
	return nil
}

func describeBackup(header http.Header) {
	name := "stowmq-" + time.Now().UTC().Format("20060102T150405Z") + ".zst"
	header.Set("Content-Type", "application/zstd")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

// stallGuard replaces the server's limit on a whole response with one on each write.
type stallGuard struct {
	w       http.ResponseWriter
	control *http.ResponseController
}

func (g stallGuard) Write(p []byte) (int, error) {
	if err := g.control.SetWriteDeadline(time.Now().Add(backup.MaxStall)); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return 0, err
	}
	n, err := g.w.Write(p)
	if err == nil {
		err = g.control.Flush()
	}
	return n, err
}
