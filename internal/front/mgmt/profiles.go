package mgmt

import (
	"net/http"
	"net/http/pprof"
	"runtime"
	"strconv"
	"sync"
)

const (
	defaultProfileSeconds, maxProfileSeconds = 10, 300
	// One in mutexSampling contentions is recorded, and one wait for each
	// blockSampling nanoseconds of waiting.
	mutexSampling, blockSampling = 5, 10_000
)

// recording is held while a profile is taken over time. The runtime's settings
// belong to the process, and so does this.
var recording sync.Mutex

func listProfiles(c *call) error {
	if c.r.URL.Path != "/debug/pprof/" { // its links are relative
		http.Redirect(c.w, c.r, "pprof/", http.StatusFound)
		return nil
	}
	pprof.Index(c.w, c.r)
	return nil
}

// getProfile records contention only for as long as it is asked for, since that
// slows the message path.
func getProfile(c *call) error {
	name := c.params["profile"]
	if !c.query.Has("seconds") && (name == "mutex" || name == "block" || name == "profile" || name == "trace") {
		c.query.Set("seconds", strconv.Itoa(defaultProfileSeconds))
		c.r.URL.RawQuery = c.query.Encode()
	}
	if c.query.Has("seconds") {
		if seconds, err := strconv.Atoi(c.query.Get("seconds")); err != nil || seconds < 1 || seconds > maxProfileSeconds {
			return badRequest("seconds must be from 1 to %d", maxProfileSeconds)
		}
		if !recording.TryLock() {
			return unavailable("Another profile is being recorded")
		}
		defer recording.Unlock()
	}
	handler := pprof.Handler(name)
	switch name {
	case "profile":
		handler = http.HandlerFunc(pprof.Profile)
	case "trace":
		handler = http.HandlerFunc(pprof.Trace)
	case "mutex":
		defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(mutexSampling))
	case "block":
		runtime.SetBlockProfileRate(blockSampling)
		defer runtime.SetBlockProfileRate(0)
	}
	handler.ServeHTTP(c.w, c.r)
	return nil
}
