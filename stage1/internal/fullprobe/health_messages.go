package fullprobe

import (
	"encoding/binary"
	"errors"
	"strconv"
)

// Both messages of grpc.health.v1.Health/Check have one field, number 1. Coding
// them here keeps the gRPC and protobuf libraries out of PID 1.
const (
	onlyField = 1
	lastField = 1<<29 - 1

	// Protobuf wire types, the low three bits of a field's tag.
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5

	// A message follows a byte that says if it is compressed, and its length.
	framePrefix = 5
)

var errMalformed = errors.New("gRPC answer is not one uncompressed HealthCheckResponse")

type servingStatus uint64

const serving servingStatus = 1

func (s servingStatus) String() string {
	if names := [...]string{"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"}; s < servingStatus(len(names)) {
		return names[s]
	}
	return strconv.FormatUint(uint64(s), 10)
}

func encodeHealthRequest(service string) []byte {
	frame := make([]byte, framePrefix)
	if service != "" {
		frame = append(frame, onlyField<<3|wireBytes)
		frame = append(binary.AppendUvarint(frame, uint64(len(service))), service...)
	}
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-framePrefix))
	return frame
}

// decodeHealthResponse skips fields that a later version of the message may add.
func decodeHealthResponse(frame []byte) (servingStatus, error) {
	if len(frame) < framePrefix || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-framePrefix {
		return 0, errMalformed
	}
	var status servingStatus
	for message := frame[framePrefix:]; len(message) > 0; {
		tag, tagSize := binary.Uvarint(message)
		if field := tag >> 3; tagSize <= 0 || field == 0 || field > lastField {
			return 0, errMalformed
		}
		message = message[tagSize:]
		size := valueSize(tag&7, message)
		if size <= 0 || size > len(message) {
			return 0, errMalformed
		}
		if tag == onlyField<<3|wireVarint {
			value, _ := binary.Uvarint(message)
			status = servingStatus(value)
		}
		message = message[size:]
	}
	return status, nil
}

// valueSize measures the value that data starts with; it is not positive if there is none.
func valueSize(wireType uint64, data []byte) int {
	value, size := binary.Uvarint(data)
	switch {
	case wireType == wireVarint:
		return size
	case wireType == wireFixed64:
		return 8
	case wireType == wireFixed32:
		return 4
	case wireType == wireBytes && size > 0 && value <= uint64(len(data)):
		return size + int(value)
	}
	return 0
}
