package amqp

// ExchangeDeclare creates or checks an exchange.
type ExchangeDeclare struct {
	Exchange   string
	Type       string
	Passive    bool
	Durable    bool
	AutoDelete bool
	Internal   bool
	NoWait     bool
	Arguments  Table
}

// ID implements [Method].
func (*ExchangeDeclare) ID() MethodID { return IDExchangeDeclare }

func (m *ExchangeDeclare) fields(c *codec) {
	c.ticket()
	c.names(&m.Exchange, &m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOk answers ExchangeDeclare.
type ExchangeDeclareOk struct{}

// ID implements [Method].
func (*ExchangeDeclareOk) ID() MethodID { return IDExchangeDeclareOk }

func (*ExchangeDeclareOk) fields(*codec) {}

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange string
	IfUnused bool
	NoWait   bool
}

// ID implements [Method].
func (*ExchangeDelete) ID() MethodID { return IDExchangeDelete }

func (m *ExchangeDelete) fields(c *codec) {
	c.ticket()
	c.names(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOk answers ExchangeDelete.
type ExchangeDeleteOk struct{}

// ID implements [Method].
func (*ExchangeDeleteOk) ID() MethodID { return IDExchangeDeleteOk }

func (*ExchangeDeleteOk) fields(*codec) {}

// ExchangeBind binds one exchange to another.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

// ID implements [Method].
func (*ExchangeBind) ID() MethodID { return IDExchangeBind }

func (m *ExchangeBind) fields(c *codec) {
	c.ticket()
	c.names(&m.Destination, &m.Source, &m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOk answers ExchangeBind.
type ExchangeBindOk struct{}

// ID implements [Method].
func (*ExchangeBindOk) ID() MethodID { return IDExchangeBindOk }

func (*ExchangeBindOk) fields(*codec) {}

// ExchangeUnbind removes a binding between exchanges.
type ExchangeUnbind ExchangeBind

// ID implements [Method].
func (*ExchangeUnbind) ID() MethodID { return IDExchangeUnbind }

func (m *ExchangeUnbind) fields(c *codec) { (*ExchangeBind)(m).fields(c) }

// ExchangeUnbindOk answers ExchangeUnbind.
type ExchangeUnbindOk struct{}

// ID implements [Method].
func (*ExchangeUnbindOk) ID() MethodID { return IDExchangeUnbindOk }

func (*ExchangeUnbindOk) fields(*codec) {}

// QueueDeclare creates or checks a queue.
type QueueDeclare struct {
	Queue      string
	Passive    bool
	Durable    bool
	Exclusive  bool
	AutoDelete bool
	NoWait     bool
	Arguments  Table
}

// ID implements [Method].
func (*QueueDeclare) ID() MethodID { return IDQueueDeclare }

func (m *QueueDeclare) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue)
	c.bits(&m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	c.table(&m.Arguments)
}

// QueueDeclareOk answers QueueDeclare.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

// ID implements [Method].
func (*QueueDeclareOk) ID() MethodID { return IDQueueDeclareOk }

func (m *QueueDeclareOk) fields(c *codec) {
	c.names(&m.Queue)
	c.long(&m.MessageCount)
	c.long(&m.ConsumerCount)
}

// QueueBind binds a queue to an exchange.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  Table
}

// ID implements [Method].
func (*QueueBind) ID() MethodID { return IDQueueBind }

func (m *QueueBind) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue, &m.Exchange, &m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// QueueBindOk answers QueueBind.
type QueueBindOk struct{}

// ID implements [Method].
func (*QueueBindOk) ID() MethodID { return IDQueueBindOk }

func (*QueueBindOk) fields(*codec) {}

// QueuePurge drops a queue's ready messages.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

// ID implements [Method].
func (*QueuePurge) ID() MethodID { return IDQueuePurge }

func (m *QueuePurge) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue)
	c.bits(&m.NoWait)
}

// QueuePurgeOk answers QueuePurge.
type QueuePurgeOk struct{ MessageCount uint32 }

// ID implements [Method].
func (*QueuePurgeOk) ID() MethodID { return IDQueuePurgeOk }

func (m *QueuePurgeOk) fields(c *codec) { c.long(&m.MessageCount) }

// QueueDelete deletes a queue.
type QueueDelete struct {
	Queue    string
	IfUnused bool
	IfEmpty  bool
	NoWait   bool
}

// ID implements [Method].
func (*QueueDelete) ID() MethodID { return IDQueueDelete }

func (m *QueueDelete) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue)
	c.bits(&m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOk answers QueueDelete.
type QueueDeleteOk struct{ MessageCount uint32 }

// ID implements [Method].
func (*QueueDeleteOk) ID() MethodID { return IDQueueDeleteOk }

func (m *QueueDeleteOk) fields(c *codec) { c.long(&m.MessageCount) }

// QueueUnbind removes a queue's binding.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  Table
}

// ID implements [Method].
func (*QueueUnbind) ID() MethodID { return IDQueueUnbind }

func (m *QueueUnbind) fields(c *codec) {
	c.ticket()
	c.names(&m.Queue, &m.Exchange, &m.RoutingKey)
	c.table(&m.Arguments)
}

// QueueUnbindOk answers QueueUnbind.
type QueueUnbindOk struct{}

// ID implements [Method].
func (*QueueUnbindOk) ID() MethodID { return IDQueueUnbindOk }

func (*QueueUnbindOk) fields(*codec) {}
