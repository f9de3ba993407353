package telemetry

import (
	"crypto/x509"
	"slices"
)

// writeCertificates reports what the TLS listeners send, and not what their files
// hold: after a renewal that cannot be used, they go on with the old certificate.
func (s *scrape) writeCertificates() {
	s.family("stowmq_certificate_expiry_timestamp_seconds", "When the first certificate of the chain that a listener sends expires.")
	written := make(map[string]bool)
	for _, l := range s.Config.Listeners() {
		// The listeners of one protocol share their certificate.
		if l.TLS == nil || l.TLS.Served == nil || written[l.Protocol] {
			continue
		}
		written[l.Protocol] = true
		if chain := l.TLS.Served(); len(chain) > 0 {
			first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			s.sample(labels("protocol", l.Protocol), float64(first.NotAfter.Unix()))
		}
	}
}
