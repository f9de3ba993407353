package amqp10

// Descriptor is the number that says what a described value means.
type Descriptor uint64

// The descriptors of the specification and of its filter expressions.
const (
	DescriptorOpen        Descriptor = 0x10
	DescriptorBegin       Descriptor = 0x11
	DescriptorAttach      Descriptor = 0x12
	DescriptorFlow        Descriptor = 0x13
	DescriptorTransfer    Descriptor = 0x14
	DescriptorDisposition Descriptor = 0x15
	DescriptorDetach      Descriptor = 0x16
	DescriptorEnd         Descriptor = 0x17
	DescriptorClose       Descriptor = 0x18
	DescriptorError       Descriptor = 0x1d

	DescriptorReceived      Descriptor = 0x23
	DescriptorAccepted      Descriptor = 0x24
	DescriptorRejected      Descriptor = 0x25
	DescriptorReleased      Descriptor = 0x26
	DescriptorModified      Descriptor = 0x27
	DescriptorSource        Descriptor = 0x28
	DescriptorTarget        Descriptor = 0x29
	DescriptorDeleteOnClose Descriptor = 0x2b
	DescriptorCoordinator   Descriptor = 0x30

	DescriptorSASLMechanisms Descriptor = 0x40
	DescriptorSASLInit       Descriptor = 0x41
	DescriptorSASLChallenge  Descriptor = 0x42
	DescriptorSASLResponse   Descriptor = 0x43
	DescriptorSASLOutcome    Descriptor = 0x44

	DescriptorHeader                Descriptor = 0x70
	DescriptorDeliveryAnnotations   Descriptor = 0x71
	DescriptorMessageAnnotations    Descriptor = 0x72
	DescriptorProperties            Descriptor = 0x73
	DescriptorApplicationProperties Descriptor = 0x74
	DescriptorData                  Descriptor = 0x75
	DescriptorSequence              Descriptor = 0x76
	DescriptorValue                 Descriptor = 0x77
	DescriptorFooter                Descriptor = 0x78

	DescriptorSQLFilter                   Descriptor = 0x120
	DescriptorPropertiesFilter            Descriptor = 0x173
	DescriptorApplicationPropertiesFilter Descriptor = 0x174

	// DescriptorUnknown stands for a name that has no number here.
	DescriptorUnknown Descriptor = 1<<64 - 1
)

// descriptorByName has the symbols that a peer may send in place of the numbers.
var descriptorByName = map[string]Descriptor{
	"amqp:open:list":                     DescriptorOpen,
	"amqp:begin:list":                    DescriptorBegin,
	"amqp:attach:list":                   DescriptorAttach,
	"amqp:flow:list":                     DescriptorFlow,
	"amqp:transfer:list":                 DescriptorTransfer,
	"amqp:disposition:list":              DescriptorDisposition,
	"amqp:detach:list":                   DescriptorDetach,
	"amqp:end:list":                      DescriptorEnd,
	"amqp:close:list":                    DescriptorClose,
	"amqp:error:list":                    DescriptorError,
	"amqp:received:list":                 DescriptorReceived,
	"amqp:accepted:list":                 DescriptorAccepted,
	"amqp:rejected:list":                 DescriptorRejected,
	"amqp:released:list":                 DescriptorReleased,
	"amqp:modified:list":                 DescriptorModified,
	"amqp:source:list":                   DescriptorSource,
	"amqp:target:list":                   DescriptorTarget,
	"amqp:delete-on-close:list":          DescriptorDeleteOnClose,
	"amqp:coordinator:list":              DescriptorCoordinator,
	"amqp:sasl-mechanisms:list":          DescriptorSASLMechanisms,
	"amqp:sasl-init:list":                DescriptorSASLInit,
	"amqp:sasl-challenge:list":           DescriptorSASLChallenge,
	"amqp:sasl-response:list":            DescriptorSASLResponse,
	"amqp:sasl-outcome:list":             DescriptorSASLOutcome,
	"amqp:header:list":                   DescriptorHeader,
	"amqp:delivery-annotations:map":      DescriptorDeliveryAnnotations,
	"amqp:message-annotations:map":       DescriptorMessageAnnotations,
	"amqp:properties:list":               DescriptorProperties,
	"amqp:application-properties:map":    DescriptorApplicationProperties,
	"amqp:data:binary":                   DescriptorData,
	"amqp:amqp-sequence:list":            DescriptorSequence,
	"amqp:amqp-value:*":                  DescriptorValue,
	"amqp:footer:map":                    DescriptorFooter,
	"amqp:sql-filter":                    DescriptorSQLFilter,
	"amqp:properties-filter":             DescriptorPropertiesFilter,
	"amqp:application-properties-filter": DescriptorApplicationPropertiesFilter,
}
