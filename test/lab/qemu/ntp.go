package qemu

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"time"
)

const (
	ntpPort   = 123
	ntpLength = 48
	// ntpEpoch is the seconds from 1900 to 1970.
	ntpEpoch = 2_208_988_800
)

// serveTime answers SNTP. Talos starts no kubelet before its clock is set, and one that lags rejects new certificates.
func serveTime(ctx context.Context) error {
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(gateway, ntpPort)))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		request := make([]byte, ntpLength)
		for ctx.Err() == nil {
			if n, client, err := conn.ReadFromUDP(request); err == nil && n == ntpLength {
				_, _ = conn.WriteToUDP(ntpAnswer(request, time.Now()), client) // A client asks again.
			}
		}
	}()
	return nil
}

// ntpAnswer follows RFC 4330.
func ntpAnswer(request []byte, now time.Time) []byte {
	const versionBits, serverMode, stratum, precision = 0x38, 4, 1, 0xec
	answer := make([]byte, ntpLength)
	answer[0], answer[1], answer[2], answer[3] = request[0]&versionBits|serverMode, stratum, request[2], precision
	copy(answer[12:], "LOCL")
	copy(answer[24:32], request[40:])
	stamp := uint64(now.Unix()+ntpEpoch)<<32 | uint64(now.Nanosecond())<<32/uint64(time.Second)
	for _, offset := range []int{16, 32, 40} {
		binary.BigEndian.PutUint64(answer[offset:], stamp)
	}
	return answer
}
