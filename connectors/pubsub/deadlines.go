package pubsub

import (
	"fmt"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	workerTimeoutKey    = "producer.delivery.timeout.ms"
	connectorTimeoutKey = "producer.override.delivery.timeout.ms"
	expiryKey           = "cache.expiration.deadline.sec"
	extensionKey        = "max.ack.extension.period.sec"

	defaultDeliveryTimeout = 120 * time.Second
	defaultExpiry          = 290 * time.Second
	defaultExtension       = 300 * time.Second
)

// deadlines all count from receipt, and must be in this order: a send times out at
// delivery, a message is nacked at expiry, and its lease is renewed until extension.
type deadlines struct {
	delivery, expiry, extension time.Duration
}

// givenTimeout is the producer's delivery timeout, and where it came from.
type givenTimeout struct {
	value      time.Duration
	key        string // "" for the default
	unreadable bool   // the worker reports that
}

func lookupTimeout(c *connect.Config) givenTimeout {
	key := connectorTimeoutKey
	text, ok := c.Lookup(key)
	if !ok {
		key = workerTimeoutKey
		text, ok = c.LookupWorker(key)
	}
	if !ok {
		return givenTimeout{value: defaultDeliveryTimeout}
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	const longest = int64(100 * 365 * 24 * time.Hour / time.Millisecond)
	return givenTimeout{value: time.Duration(min(millis, longest)) * time.Millisecond, key: key, unreadable: err != nil || millis < 0}
}

func (t givenTimeout) String() string {
	origin := "the default"
	switch t.key {
	case connectorTimeoutKey:
		origin = "the connector's " + t.key
	case workerTimeoutKey:
		origin = "the worker's " + t.key
	}
	return fmt.Sprintf("%d ms (%s)", t.value.Milliseconds(), origin)
}

// faultyKeys returns key, after the timeout's key if the connector sets that.
func (t givenTimeout) faultyKeys(key string) []string {
	if t.key == connectorTimeoutKey {
		return []string{t.key, key}
	}
	return []string{key}
}

func (d *deadlines) declare(c *connect.Config) {
	d.delivery = defaultDeliveryTimeout
	c.Seconds(&d.expiry, expiryKey,
		"Seconds from receipt after which a message that Kafka has not confirmed is nacked. It must be above the "+
			"producer's delivery timeout (120000 ms unless set) and below "+extensionKey+".").
		Default(wholeSeconds(defaultExpiry)).AtLeast(1)
	c.Seconds(&d.extension, extensionKey,
		"Seconds from receipt for which a message's lease is renewed. It must be above "+expiryKey+".").
		Default(wholeSeconds(defaultExtension)).AtLeast(1)
	c.Check(func() error { return d.checkOrder(c) }, expiryKey, extensionKey)
}

func (d *deadlines) checkOrder(c *connect.Config) error {
	timeout := lookupTimeout(c)
	sendOutlives, expiryOutlives := timeout.value >= d.expiry, d.expiry >= d.extension
	if timeout.unreadable || !sendOutlives && !expiryOutlives {
		return nil
	}
	err := fmt.Errorf("the delivery timeout must be below %s, and that below %s, "+
		"but the delivery timeout is %v, %[1]s is %[4]s and %[2]s is %[5]s: %[6]s",
		expiryKey, extensionKey, timeout, describe(c, expiryKey, d.expiry), describe(c, extensionKey, d.extension), d.fix(timeout.value))
	keys := []string{expiryKey}
	if sendOutlives {
		keys = timeout.faultyKeys(expiryKey)
	}
	if expiryOutlives {
		keys = append(keys, extensionKey)
	}
	return connect.Fault(err, keys...)
}

// fix offers changes that each make the whole rule hold.
func (d *deadlines) fix(timeout time.Duration) string {
	expiry := max(d.expiry, timeout.Truncate(time.Second)+time.Second)
	raiseExpiry := fmt.Sprintf("raise %s to %s", expiryKey, wholeSeconds(expiry))
	raiseExtension := fmt.Sprintf("%s to %s or more", extensionKey, wholeSeconds(expiry+time.Second))
	var fix string
	switch {
	case expiry == d.expiry:
		return "raise " + raiseExtension
	case expiry < d.extension:
		fix = raiseExpiry
	default:
		fix = raiseExpiry + " and " + raiseExtension
	}
	if d.expiry < d.extension {
		fix += fmt.Sprintf(", or set %s below %d", connectorTimeoutKey, d.expiry.Milliseconds())
	}
	return fix
}

// fitDeadlines derives the deadlines that Google's class has no key for from
// those that the user gave. An extension of 0 was not given.
func fitDeadlines(timeout givenTimeout, extension time.Duration) deadlines {
	d := deadlines{delivery: defaultDeliveryTimeout, extension: extension}
	switch {
	case extension == 0:
		d.extension = max(defaultExtension, timeout.value+defaultExtension-defaultDeliveryTimeout)
	case timeout.key == "":
		d.delivery = min(d.delivery, extension/2)
		timeout.value = d.delivery
	}
	d.expiry = d.extension - min(defaultExtension-defaultExpiry, (d.extension-timeout.value)/2)
	return d
}

// checkExtension refuses a given timeout and extension that leave no room for an expiry between them.
func checkExtension(key string, timeout givenTimeout, extension time.Duration) error {
	if timeout.unreadable || timeout.key == "" || extension == 0 || timeout.value < extension {
		return nil
	}
	return connect.Fault(fmt.Errorf("the delivery timeout must be below %s, but it is %v and %[1]s is %[3]d: "+
		"raise or remove %[1]s, or set %[4]s below %[3]d", key, timeout, extension.Milliseconds(), connectorTimeoutKey),
		timeout.faultyKeys(key)...)
}

func describe(c *connect.Config, key string, value time.Duration) string {
	if _, given := c.Lookup(key); given {
		return wholeSeconds(value) + " s (the connector's setting)"
	}
	return wholeSeconds(value) + " s (the default)"
}

func wholeSeconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) }
