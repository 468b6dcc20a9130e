package netprobe

var LoopbackAddresses = loopbackAddresses
