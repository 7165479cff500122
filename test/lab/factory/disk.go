package factory

import (
	"bytes"
	"encoding/binary"
	"encoding/json"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// The clusters of a qcow2 file whose disk has data only at its start.
const (
	headerCluster = iota
	refcountTableCluster
	refcountCluster
	l1Cluster
	l2Cluster
	dataCluster
	clusters
)

const (
	qcow2Magic  = "QFI\xfb"
	clusterBits = 16
	clusterSize = 1 << clusterBits
	diskSize    = 4 << 30
)

// qcow2 wraps the start of a disk in version 2 of that format, for those who look inside, as Glance does.
func qcow2(data []byte) []byte {
	const copied, bytesPerL2 = 1 << 63, clusterSize / 8 * clusterSize
	file, order := make([]byte, clusters*clusterSize), binary.BigEndian
	copy(file[headerCluster*clusterSize:], qcow2Magic)
	order.PutUint32(file[4:], 2)
	order.PutUint32(file[20:], clusterBits)
	order.PutUint64(file[24:], diskSize)
	order.PutUint32(file[36:], diskSize/bytesPerL2)
	order.PutUint64(file[40:], l1Cluster*clusterSize)
	order.PutUint64(file[48:], refcountTableCluster*clusterSize)
	order.PutUint32(file[56:], 1)
	order.PutUint64(file[refcountTableCluster*clusterSize:], refcountCluster*clusterSize)
	for i := range clusters {
		order.PutUint16(file[refcountCluster*clusterSize+2*i:], 1)
	}
	order.PutUint64(file[l1Cluster*clusterSize:], copied|l2Cluster*clusterSize)
	order.PutUint64(file[l2Cluster*clusterSize:], copied|dataCluster*clusterSize)
	copy(file[dataCluster*clusterSize:], data)
	return file
}

// ReadDisk returns the Talos in one of the factory's images. All but OpenStack's qcow2 are raw, whatever their name.
// There is none if the file is still compressed, or is not in the format named.
func ReadDisk(format string, file []byte) (image guest.Image, ok bool) {
	switch {
	case format == "qcow2" && len(file) == clusters*clusterSize && bytes.HasPrefix(file, []byte(qcow2Magic)):
		file = bytes.TrimRight(file[dataCluster*clusterSize:], "\x00")
	case format != "raw":
		return image, false
	}
	ok = json.Unmarshal(file, &image) == nil && image.Version != ""
	return image, ok
}
