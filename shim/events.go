package shim

import (
	"context"
	"net"
	"strings"
	"time"

	eventsapi "github.com/containerd/containerd/api/services/ttrpc/events/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/ttrpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"podinit/internal/report"
	"podinit/shim/boot"
)

const (
	maxQueuedEvents = 256
	// An event is tried for about a minute, which covers a restart of containerd.
	firstRetry, lastRetry = 125 * time.Millisecond, 32 * time.Second
	forwardTimeout        = 5 * time.Second
)

// A publisher sends events to containerd, in order. Publishing never blocks.
type publisher struct {
	namespace, address string
	log                *report.Reporter
	queue              chan func()
	// client belongs to the goroutine that empties the queue. It is nil while there is no connection.
	client *ttrpc.Client
}

func newPublisher(call boot.Call, log *report.Reporter) *publisher {
	p := &publisher{
		namespace: call.Namespace,
		address:   strings.TrimPrefix(call.Events, "unix://"),
		log:       log,
		queue:     make(chan func(), maxQueuedEvents),
	}
	go func() {
		for send := range p.queue {
			send()
		}
	}()
	return p
}

// pack wraps a message as containerd does, with its bare name as the type.
func pack(message proto.Message) (*anypb.Any, error) {
	value, err := proto.Marshal(message)
	return &anypb.Any{TypeUrl: string(proto.MessageName(message)), Value: value}, err
}

func (p *publisher) publish(topic string, event proto.Message) {
	packed, err := pack(event)
	if err != nil || p.address == "" {
		return
	}
	envelope := &types.Envelope{Timestamp: timestamppb.Now(), Namespace: p.namespace, Topic: topic, Event: packed}
	select {
	case p.queue <- func() { p.send(envelope) }:
	default:
		p.log.Warnf("the event %s is lost, as containerd has not taken the last %d", topic, maxQueuedEvents)
	}
}

// flush waits until containerd has what was published so far, or ctx ends.
func (p *publisher) flush(ctx context.Context) {
	sent := make(chan struct{})
	select {
	case p.queue <- func() { close(sent) }:
	case <-ctx.Done():
	}
	select {
	case <-sent:
	case <-ctx.Done():
	}
}

func (p *publisher) send(envelope *types.Envelope) {
	err := p.forward(envelope)
	// The first failure mostly says that the connection is from before a restart.
	for delay := time.Duration(0); err != nil && delay <= lastRetry; delay = max(2*delay, firstRetry) {
		time.Sleep(delay)
		err = p.forward(envelope)
	}
	if err != nil {
		p.log.Warnf("the event %s is lost: %v", envelope.Topic, err)
	}
}

func (p *publisher) forward(envelope *types.Envelope) error {
	if p.client == nil {
		conn, err := net.DialTimeout("unix", p.address, forwardTimeout)
		if err != nil {
			return err
		}
		p.client = ttrpc.NewClient(conn)
	}
	ctx, cancel := context.WithTimeout(context.Background(), forwardTimeout)
	defer cancel()
	_, err := eventsapi.NewTTRPCEventsClient(p.client).Forward(ctx, &eventsapi.ForwardRequest{Envelope: envelope})
	if err != nil {
		_ = p.client.Close()
		p.client = nil
	}
	return err
}
