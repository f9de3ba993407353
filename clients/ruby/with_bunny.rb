# Drives a broker with Bunny.

require "bunny"
require "timeout"

QUEUE = ENV.fetch("QUEUE")

def check(what, want, got)
  raise "#{what}: want #{want.inspect}, got #{got.inspect}" unless want === got
end

def take(inbox, count)
  Timeout.timeout(30) { Array.new(count) { inbox.pop } }
end

def confirm_consume_ack(channel)
  queue = channel.queue(QUEUE, durable: true)
  orders = Array.new(100) { |n| ["order #{n}", { "n" => n }] }
  orders.each { |body, headers| queue.publish(body, persistent: true, headers: headers) }
  check "confirms", true, channel.wait_for_confirms

  inbox = Thread::Queue.new
  channel.prefetch(10)
  consumer = queue.subscribe(manual_ack: true) do |delivery, properties, body|
    channel.ack(delivery.delivery_tag)
    inbox << [body, properties.headers]
  end
  check "deliveries", orders, take(inbox, orders.size)
  consumer.cancel
end

def topic_routing(channel)
  exchange = channel.topic("#{QUEUE}.topic", auto_delete: true)
  queue = channel.queue("", exclusive: true).bind(exchange, routing_key: "order.*.paid.#")
  %w[order.eu.paid order.paid order.us.paid.late order.eu.sent].each { |key| exchange.publish(key, routing_key: key) }
  check "confirms", true, channel.wait_for_confirms
  check "routed", ["order.eu.paid", "order.us.paid.late", nil], Array.new(3) { queue.pop.last }
end

# Bunny tells these errors apart by their code and text.
def errors(connection)
  begin
    connection.create_channel.queue(QUEUE, durable: false)
    raise "a redeclare that differs was accepted"
  rescue Bunny::PreconditionFailed => e
    check "redeclare", /inequivalent arg 'durable'/, e.message
  end
  check "missing queue", false, connection.queue_exists?("#{QUEUE}.missing")

  closes = Thread::Queue.new
  channel = connection.create_channel
  channel.on_error { |_, close| closes << close }
  channel.ack(42)
  check "unknown tag", /unknown delivery tag 42/, take(closes, 1).first.reply_text
end

# Bunny reads a trailing slash as the empty vhost.
connection = Bunny.new(ENV.fetch("AMQP_URL").chomp("/"), continuation_timeout: 30_000).start
check "version", /\A\d+\.\d+\.\d+/, connection.server_properties["version"]
check "platform", String, connection.server_properties["platform"]

channel = connection.create_channel
channel.confirm_select
confirm_consume_ack(channel)
topic_routing(channel)
errors(connection)
channel.default_exchange.publish("done", routing_key: QUEUE)
check "last confirm", true, channel.wait_for_confirms
connection.close
