package amqp10

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Mechanisms []string }

// Decode reads the fields of a frame.
func (p *SASLMechanisms) Decode(list Value) error {
	f := fieldsOf(list)
	p.Mechanisms = f.symbols("sasl-server-mechanisms")
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *SASLMechanisms) AppendFrame(b []byte) []byte {
	return beginFrame(b, FrameSASL, 0, DescriptorSASLMechanisms).symbols(p.Mechanisms).endFrame(len(b))
}

// SASLInit is the client's choice of mechanism, with its first response.
type SASLInit struct {
	Mechanism string
	Response  []byte // nil if there is none
	Hostname  string
}

// Decode reads the fields of a frame.
func (p *SASLInit) Decode(list Value) error {
	f := fieldsOf(list)
	*p = SASLInit{f.text("mechanism"), f.binary("initial-response"), f.text("hostname")}
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *SASLInit) AppendFrame(b []byte) []byte {
	return beginFrame(b, FrameSASL, 0, DescriptorSASLInit).
		Symbol(p.Mechanism).Binary(p.Response).String(p.Hostname).endFrame(len(b))
}

// SASLChallenge asks the client for a response.
type SASLChallenge struct{ Challenge []byte }

// AppendFrame appends the whole frame.
func (p *SASLChallenge) AppendFrame(b []byte) []byte {
	c := beginFrame(b, FrameSASL, 0, DescriptorSASLChallenge)
	return c.Field(AppendBinary(c.Bytes, p.Challenge)).endFrame(len(b))
}

// SASLResponse answers a challenge.
type SASLResponse struct{ Response []byte }

// Decode reads the fields of a frame.
func (p *SASLResponse) Decode(list Value) error {
	f := fieldsOf(list)
	p.Response = f.binary("response")
	return f.Err()
}

// SASLCode says how a login has ended.
type SASLCode uint8

// The codes of a SASLOutcome.
const (
	SASLOK SASLCode = iota
	SASLRefused
	SASLSystemError
	SASLPermanentError
	SASLTemporaryError
)

// SASLOutcome ends the exchange.
type SASLOutcome struct{ Code SASLCode }

// Decode reads the fields of a frame.
func (p *SASLOutcome) Decode(list Value) error {
	f := fieldsOf(list)
	code := f.upTo("code", uint32(SASLTemporaryError))
	if !code.Set {
		f.missing("code")
	}
	p.Code = SASLCode(code.Value)
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *SASLOutcome) AppendFrame(b []byte) []byte {
	c := beginFrame(b, FrameSASL, 0, DescriptorSASLOutcome)
	return c.Field(AppendUbyte(c.Bytes, uint8(p.Code))).endFrame(len(b))
}
