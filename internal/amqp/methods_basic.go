package amqp

// BasicQos limits unacknowledged deliveries.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// ID implements [Method].
func (*BasicQos) ID() MethodID { return IDBasicQos }

func (m *BasicQos) fields(c *codec) {
	c.long(&m.PrefetchSize)
	c.short(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOk answers BasicQos.
type BasicQosOk struct{}

// ID implements [Method].
func (*BasicQosOk) ID() MethodID { return IDBasicQosOk }

func (*BasicQosOk) fields(*codec) {}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   Table
}

// ID implements [Method].
func (*BasicConsume) ID() MethodID { return IDBasicConsume }

func (m *BasicConsume) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue, &m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOk answers BasicConsume.
type BasicConsumeOk struct{ ConsumerTag string }

// ID implements [Method].
func (*BasicConsumeOk) ID() MethodID { return IDBasicConsumeOk }

func (m *BasicConsumeOk) fields(c *codec) { c.names(&m.ConsumerTag) }

// BasicCancel ends a consumer, from either side.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// ID implements [Method].
func (*BasicCancel) ID() MethodID { return IDBasicCancel }

func (m *BasicCancel) fields(c *codec) {
	c.names(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOk answers BasicCancel.
type BasicCancelOk struct{ ConsumerTag string }

// ID implements [Method].
func (*BasicCancelOk) ID() MethodID { return IDBasicCancelOk }

func (m *BasicCancelOk) fields(c *codec) { c.names(&m.ConsumerTag) }

// BasicPublish precedes a published message.
type BasicPublish struct {
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

// ID implements [Method].
func (*BasicPublish) ID() MethodID { return IDBasicPublish }

func (m *BasicPublish) fields(c *codec) {
	c.ticket()
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn precedes a message that could not be routed.
type BasicReturn struct {
	ReplyCode  Code
	ReplyText  string
	Exchange   string
	RoutingKey string
}

// ID implements [Method].
func (*BasicReturn) ID() MethodID { return IDBasicReturn }

func (m *BasicReturn) fields(c *codec) {
	c.code(&m.ReplyCode)
	c.shortString(&m.ReplyText)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicDeliver precedes a message for a consumer.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// ID implements [Method].
func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }

func (m *BasicDeliver) fields(c *codec) {
	c.shortString(&m.ConsumerTag)
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

// ID implements [Method].
func (*BasicGet) ID() MethodID { return IDBasicGet }

func (m *BasicGet) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOk precedes the message that was asked for.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

// ID implements [Method].
func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }

func (m *BasicGetOk) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.long(&m.MessageCount)
}

// BasicGetEmpty says that the queue has no ready message.
type BasicGetEmpty struct{}

// ID implements [Method].
func (*BasicGetEmpty) ID() MethodID { return IDBasicGetEmpty }

func (*BasicGetEmpty) fields(c *codec) { c.shortString(new(string)) }

// BasicAck settles deliveries or confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// ID implements [Method].
func (*BasicAck) ID() MethodID { return IDBasicAck }

func (m *BasicAck) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// ID implements [Method].
func (*BasicReject) ID() MethodID { return IDBasicReject }

func (m *BasicReject) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is BasicRecover without a reply.
type BasicRecoverAsync struct{ Requeue bool }

// ID implements [Method].
func (*BasicRecoverAsync) ID() MethodID { return IDBasicRecoverAsync }

func (m *BasicRecoverAsync) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecover gives back all unacknowledged deliveries.
type BasicRecover struct{ Requeue bool }

// ID implements [Method].
func (*BasicRecover) ID() MethodID { return IDBasicRecover }

func (m *BasicRecover) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecoverOk answers BasicRecover.
type BasicRecoverOk struct{}

// ID implements [Method].
func (*BasicRecoverOk) ID() MethodID { return IDBasicRecoverOk }

func (*BasicRecoverOk) fields(*codec) {}

// BasicNack refuses deliveries or publishes.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

// ID implements [Method].
func (*BasicNack) ID() MethodID { return IDBasicNack }

func (m *BasicNack) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}

// ConfirmSelect turns publisher confirms on.
type ConfirmSelect struct{ NoWait bool }

// ID implements [Method].
func (*ConfirmSelect) ID() MethodID { return IDConfirmSelect }

func (m *ConfirmSelect) fields(c *codec) { c.bits(&m.NoWait) }

// ConfirmSelectOk answers ConfirmSelect.
type ConfirmSelectOk struct{}

// ID implements [Method].
func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }

func (*ConfirmSelectOk) fields(*codec) {}

// TxSelect makes the channel transactional.
type TxSelect struct{}

// ID implements [Method].
func (*TxSelect) ID() MethodID { return IDTxSelect }

func (*TxSelect) fields(*codec) {}

// TxSelectOk answers TxSelect.
type TxSelectOk struct{}

// ID implements [Method].
func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }

func (*TxSelectOk) fields(*codec) {}

// TxCommit applies the open transaction.
type TxCommit struct{}

// ID implements [Method].
func (*TxCommit) ID() MethodID { return IDTxCommit }

func (*TxCommit) fields(*codec) {}

// TxCommitOk answers TxCommit.
type TxCommitOk struct{}

// ID implements [Method].
func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }

func (*TxCommitOk) fields(*codec) {}

// TxRollback drops the open transaction.
type TxRollback struct{}

// ID implements [Method].
func (*TxRollback) ID() MethodID { return IDTxRollback }

func (*TxRollback) fields(*codec) {}

// TxRollbackOk answers TxRollback.
type TxRollbackOk struct{}

// ID implements [Method].
func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }

func (*TxRollbackOk) fields(*codec) {}
