package linking

import (
	"crypto/tls"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

// clientTLS reads the files at each connect, so a renewed certificate needs no restart.
func clientTLS(t *links.TLS) (*tls.Config, error) {
	return tlsclient.Options{
		CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile, KeyPassword: t.KeyPassword,
		ServerName: t.ServerName, AnyName: t.ServerName == "", SkipsVerification: t.SkipsVerification,
	}.Config()
}
