package boot

import (
	"encoding/binary"
	"time"
)

// These are the three protobuf messages of the command line. They are written by hand to keep the protobuf
// library out of the core, and the tests hold them to containerd's own.

// The wire types of protobuf that the messages have.
const varintType, bytesType = 0, 2

// bootstrapParams is what containerd 2.3 and later give `start` on its stdin.
type bootstrapParams struct{ id, namespace, events, address, socketDir string }

// parseBootstrap tells those from what earlier versions give, which is the runtime's options.
func parseBootstrap(input []byte, call Call) (params bootstrapParams, ok bool) {
	fields := map[uint64]*string{
		1: &params.id, 2: &params.namespace, 5: &params.events, 6: &params.address, 9: &params.socketDir,
	}
	next := func() (value uint64, ok bool) {
		value, size := binary.Uvarint(input)
		input = input[max(size, 0):]
		return value, size > 0
	}
	for len(input) > 0 {
		tag, hasTag := next()
		value, hasValue := next()
		switch kind := tag & 7; {
		case hasTag && hasValue && kind == varintType:
		case hasTag && hasValue && kind == bytesType && value <= uint64(len(input)):
			if field := fields[tag>>3]; field != nil {
				*field = string(input[:value])
			}
			input = input[value:]
		default:
			return bootstrapParams{}, false
		}
	}
	// The flags are deprecated, so a later containerd may leave them out.
	agrees := params.id == call.ID && params.namespace == call.Namespace || call.ID == "" && params.events != ""
	if params.id == "" || !agrees {
		return bootstrapParams{}, false
	}
	return params, true
}

func bootstrapResult(address string) []byte {
	// With version 3, containerd runs `start` only for a Pod's sandbox.
	const taskAPIVersion = 3
	message := appendNumber(nil, 1, taskAPIVersion)
	message = appendBytes(message, 2, []byte(address))
	return appendBytes(message, 3, []byte("ttrpc"))
}

func deleteResponse(pid, status int, at time.Time) []byte {
	timestamp := appendNumber(nil, 1, uint64(at.Unix()))
	timestamp = appendNumber(timestamp, 2, uint64(at.Nanosecond()))
	message := appendNumber(nil, 1, uint64(pid))
	message = appendNumber(message, 2, uint64(status))
	return appendBytes(message, 3, timestamp)
}

func appendNumber(message []byte, field byte, value uint64) []byte {
	return binary.AppendUvarint(append(message, field<<3|varintType), value)
}

func appendBytes(message []byte, field byte, value []byte) []byte {
	message = binary.AppendUvarint(append(message, field<<3|bytesType), uint64(len(value)))
	return append(message, value...)
}
