package ctl

import (
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// A password on the command line would show in the list of processes.
const userVariable, passwordVariable = "STOWMQ_USER", "STOWMQ_PASSWORD"

func urlFlag(f *pflag.FlagSet) {
	f.String("url", "", "ask the HTTP API at `URL`, such as https://mq:15671, as $"+userVariable+" with $"+passwordVariable)
}

// followURL directs all further requests to the API of --url, if that is given. It is for a
// job that runs where no broker does.
func (c *call) followURL() error {
	if !c.flags.Changed("url") {
		return nil
	}
	remote, err := url.Parse(c.text("url"))
	switch {
	case err != nil || remote.Scheme != "http" && remote.Scheme != "https" || remote.Hostname() == "" || remote.RawQuery+remote.Fragment != "":
		return usagef("--url must be like http://HOST:15672 or https://HOST:15671")
	case remote.User != nil || os.Getenv(userVariable) == "":
		return usagef("--url takes its login from the variables %s and %s", userVariable, passwordVariable)
	case c.node != "":
		return usagef("--url and -n each choose a node: give one of them")
	}
	remote.User = url.UserPassword(os.Getenv(userVariable), os.Getenv(passwordVariable))
	c.remote = remote
	return nil
}

// redirect sends a request that was meant for the socket to a remote API, which may have a prefix.
func redirect(request *http.Request, remote *url.URL) {
	password, _ := remote.User.Password()
	request.SetBasicAuth(remote.User.Username(), password)
	request.Host, request.URL.Host, request.URL.Scheme = remote.Host, remote.Host, remote.Scheme
	request.URL.RawPath = strings.TrimSuffix(remote.EscapedPath(), "/") + request.URL.EscapedPath()
	request.URL.Path = strings.TrimSuffix(remote.Path, "/") + request.URL.Path
}

// explainRemote words the refusals that only a remote API gives.
func (c *call) explainRemote(err error) error {
	switch {
	case c.remote == nil:
	case hasStatus(err, http.StatusUnauthorized):
		return failf(statusUnavailable, "The broker refuses the login of %s and %s, which must be an administrator's: %s", userVariable, passwordVariable, err.Error())
	case isMissing(err):
		return failf(statusUnavailable, "--url does not lead to a broker's HTTP API: %s", err.Error())
	}
	return err
}
