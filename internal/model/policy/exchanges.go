package policy

import "github.com/stowmq/stowmq/internal/amqp"

// NamedExchanges returns the exchanges to which a policy's definition sends messages.
func NamedExchanges(definition amqp.Table) (names []string) {
	for _, key := range []string{"dead-letter-exchange", alternateExchange} {
		if name, ok := text(definition, key); ok {
			names = append(names, name)
		}
	}
	return names
}
