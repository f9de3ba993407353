<?php
// Drives a broker with php-amqplib.

require '/usr/share/php/PhpAmqpLib/autoload.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

const PATIENCE = 30;

function check(string $what, $want, $got): void
{
    if ($want !== $got) {
        throw new RuntimeException("$what: want " . json_encode($want) . ', got ' . json_encode($got));
    }
}

function confirmConsumeAck($channel, string $queue): void
{
    $channel->queue_declare($queue, durable: true, auto_delete: false);
    $acks = 0;
    $channel->set_ack_handler(function () use (&$acks) {
        $acks++;
    });
    $sent = [];
    foreach (range(1, 100) as $n) {
        // In alphabetical order, because RabbitMQ sorts headers.
        $headers = ['items' => ['tea', 'cake'], 'n' => $n, 'paid' => true, 'total' => 2 ** 40];
        $properties = ['delivery_mode' => 2, 'application_headers' => new AMQPTable($headers)];
        $channel->batch_basic_publish(new AMQPMessage("order $n", $properties), '', $queue);
        $sent[] = ["order $n", $headers];
    }
    $channel->publish_batch();
    $channel->wait_for_pending_acks(PATIENCE);
    check('confirms', 100, $acks);

    $received = [];
    $channel->basic_qos(0, 10, false);
    $tag = $channel->basic_consume($queue, callback: function (AMQPMessage $message) use (&$received) {
        $received[] = [$message->body, $message->get('application_headers')->getNativeData()];
        $message->ack();
    });
    while (count($received) < count($sent)) {
        $channel->wait(timeout: PATIENCE);
    }
    $channel->basic_cancel($tag);
    foreach ($sent as $i => $message) {
        check("delivery $i", $message, $received[$i]);
    }
}

function headersRouting($channel, string $exchange): void
{
    $channel->exchange_declare($exchange, 'headers', auto_delete: true);
    [$queue] = $channel->queue_declare('', exclusive: true);
    $channel->queue_bind($queue, $exchange, arguments: new AMQPTable(['x-match' => 'all', 'region' => 'eu', 'paid' => true]));

    $returned = [];
    $channel->set_return_listener(function ($code, $text, $exchange, $key, AMQPMessage $message) use (&$returned) {
        $returned[] = [$code, $message->body];
    });
    foreach (['eu', 'us'] as $region) {
        $headers = new AMQPTable(['region' => $region, 'paid' => true]);
        $channel->basic_publish(new AMQPMessage($region, ['application_headers' => $headers]), $exchange, mandatory: true);
    }
    $channel->wait_for_pending_acks_returns(PATIENCE);
    check('returned', [[312, 'us']], $returned);
    check('routed', 'eu', $channel->basic_get($queue, true)?->body);
}

$queue = getenv('QUEUE');
$url = parse_url(getenv('AMQP_URL'));
$connection = new AMQPStreamConnection(
    $url['host'],
    $url['port'] ?? 5672,
    rawurldecode($url['user'] ?? 'guest'),
    rawurldecode($url['pass'] ?? 'guest'),
    rawurldecode(substr($url['path'] ?? '', 1)) ?: '/',
    login_method: 'AMQPLAIN',
    connection_timeout: PATIENCE,
    read_write_timeout: PATIENCE,
);
$channel = $connection->channel();
$channel->confirm_select();
confirmConsumeAck($channel, $queue);
headersRouting($channel, "$queue.headers");
$channel->basic_publish(new AMQPMessage('done'), '', $queue);
$channel->wait_for_pending_acks(PATIENCE);
$connection->close();
