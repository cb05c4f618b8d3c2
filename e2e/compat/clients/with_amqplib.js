// Everyday use of amqplib. Arguments: three AMQP URLs.
const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { test } = require('node:test');
const amqp = require('amqplib');

const urls = process.argv.slice(2);

// check gives a test a confirming channel, and a plain one on another node.
function check(name, body) {
  test(name, { timeout: 45_000 }, async (t) => {
    const [first, second] = await Promise.all([amqp.connect(urls[0]), amqp.connect(urls[1])]);
    t.after(() => Promise.all([first.close(), second.close()]));
    await body(await first.createConfirmChannel(), await second.createChannel());
  });
}

async function declare(channel, options) {
  return (await channel.assertQueue(`amqplib-${randomUUID()}`, { expires: 60_000, ...options })).queue;
}

function receive(channel, queue, count) {
  return new Promise((resolve, reject) => {
    const messages = [];
    channel.consume(queue, (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve(messages);
    }).catch(reject);
  });
}

const bodies = (messages) => messages.map((message) => message.content.toString());

check('a quorum queue keeps a burst in order', async (out, into) => {
  const queue = await declare(out, { arguments: { 'x-queue-type': 'quorum' } });
  const sent = Array.from({ length: 1000 }, (_, i) => String(i));
  for (const body of sent) out.sendToQueue(queue, Buffer.from(body), { persistent: true });
  await out.waitForConfirms();
  await into.prefetch(50);
  assert.deepEqual(bodies(await receive(into, queue, sent.length)), sent);
});

check('topics, priorities and headers on a transient queue', async (out, into) => {
  const queue = await declare(out, { durable: false, autoDelete: true, maxPriority: 5 });
  await out.bindQueue(queue, 'amq.topic', `${queue}.*`);
  const headers = { small: 1, large: 2 ** 40, fraction: 0.5, nested: { list: ['a', null] }, raw: Buffer.from([255]) };
  out.publish('amq.topic', `${queue}.low`, Buffer.from('low'));
  out.publish('amq.topic', `${queue}.too.long`, Buffer.from('unrouted'));
  out.publish('amq.topic', `${queue}.high`, Buffer.from('high'), { priority: 5, headers });
  await out.waitForConfirms();
  const messages = await receive(into, queue, 2);
  assert.deepEqual(bodies(messages), ['high', 'low']);
  assert.deepEqual(structuredClone(messages[0].properties.headers), structuredClone(headers));
});

check('a mandatory message comes back', async (out) => {
  out.publish('amq.direct', randomUUID(), Buffer.from('lost'), { mandatory: true });
  const [returned] = await once(out, 'return');
  assert.equal(returned.fields.replyCode, 312);
});

check('a consumer hears that its queue is deleted', async (out, into) => {
  const queue = await declare(into, { durable: false });
  let cancelled;
  const heard = new Promise((resolve) => { cancelled = resolve; });
  await into.consume(queue, cancelled);
  await out.deleteQueue(queue);
  assert.equal(await heard, null);
});

check('an error names its cause', async (out) => {
  out.on('error', () => {});
  await assert.rejects(out.checkQueue(randomUUID()), { code: 404, message: /NOT_FOUND - no queue/ });
});
