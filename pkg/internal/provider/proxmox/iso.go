package proxmox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// This is just enough ISO 9660 (ECMA-119) with Rock Ridge names for a few files in the root directory.
// The libraries stage an image's files in a folder, and a machine config must never reach the disk.

const sectorSize = 2048

// smallestImage is the least in which Talos 1.12.0 looks for a file system.
const smallestImage = 64 << 10

// The sectors of an image, after the system area.
const (
	descriptorSector = 16 + iota
	terminatorSector
	littlePathTableSector
	bigPathTableSector
	rootSector
	firstFileSector
)

type isoFile struct {
	name    string
	content []byte
}

// buildISO takes files sorted by name, whose names differ in their first eight characters.
func buildISO(label string, files []isoFile) []byte {
	const (
		directoryMode = 0o040555
		fileMode      = 0o100400
		rockRidgeID   = "RRIP_1991A"
	)
	usesSUSP := suspEntry("SP", 0xbe, 0xef, 0)
	usesRockRidge := suspEntry("ER", append([]byte{byte(len(rockRidgeID)), 0, 0, 1}, rockRidgeID...)...)
	root := slices.Concat(
		directoryRecord("\x00", rootSector, sectorSize, usesSUSP, posixEntry(directoryMode), usesRockRidge),
		directoryRecord("\x01", rootSector, sectorSize, posixEntry(directoryMode)))

	image := make([]byte, firstFileSector*sectorSize)
	for _, file := range files {
		plainName := fmt.Sprintf("%.8s.;1", strings.ToUpper(strings.ReplaceAll(file.name, "-", "_")))
		root = append(root, directoryRecord(plainName, len(image)/sectorSize, len(file.content),
			posixEntry(fileMode), suspEntry("NM", append([]byte{0}, file.name...)...))...)
		image = append(image, file.content...)
		image = append(image, make([]byte, -len(image)&(sectorSize-1))...)
	}
	image = append(image, make([]byte, max(0, smallestImage-len(image)))...)
	copy(image[descriptorSector*sectorSize:], volumeDescriptor(label, len(image)/sectorSize))
	copy(image[terminatorSector*sectorSize:], "\xffCD001\x01")
	copy(image[littlePathTableSector*sectorSize:], pathTable(binary.LittleEndian))
	copy(image[bigPathTableSector*sectorSize:], pathTable(binary.BigEndian))
	copy(image[rootSector*sectorSize:firstFileSector*sectorSize], root)
	return image
}

func volumeDescriptor(label string, sectors int) []byte {
	d := make([]byte, sectorSize)
	copy(d, "\x01CD001\x01")
	copy(d[8:], fmt.Sprintf("%32s%-32s", "", label))
	copy(d[80:], bothEndian32(sectors))
	copy(d[120:], slices.Concat(bothEndian16(1), bothEndian16(1), bothEndian16(sectorSize))) // volume 1 of 1
	copy(d[132:], bothEndian32(len(pathTable(binary.BigEndian))))
	binary.LittleEndian.PutUint32(d[140:], littlePathTableSector)
	binary.BigEndian.PutUint32(d[148:], bigPathTableSector)
	copy(d[156:], directoryRecord("\x00", rootSector, sectorSize))
	copy(d[190:813], bytes.Repeat([]byte(" "), sectorSize))  // no publisher and the like
	copy(d[813:], strings.Repeat("0000000000000000\x00", 4)) // no dates
	d[881] = 1                                               // version of the file structure
	return d
}

// pathTable lists the root directory, which is its own parent.
func pathTable(order binary.AppendByteOrder) []byte {
	return append(order.AppendUint16(order.AppendUint32([]byte{1, 0}, rootSector), 1), 0, 0)
}

func directoryRecord(name string, sector, size int, systemUse ...[]byte) []byte {
	var flags byte
	if sector == rootSector {
		flags = 2 // a directory
	}
	epoch := []byte{70, 1, 1, 0, 0, 0, 0}
	record := padToEven(slices.Concat([]byte{0, 0}, bothEndian32(sector), bothEndian32(size), epoch,
		[]byte{flags, 0, 0}, bothEndian16(1), []byte{byte(len(name))}, []byte(name)))
	record = padToEven(append(record, slices.Concat(systemUse...)...))
	record[0] = byte(len(record))
	return record
}

// posixEntry gives the mode, one link, and root as owner and group.
func posixEntry(mode int) []byte {
	return suspEntry("PX", slices.Concat(bothEndian32(mode), bothEndian32(1), bothEndian32(0), bothEndian32(0))...)
}

func suspEntry(signature string, data ...byte) []byte {
	return slices.Concat([]byte(signature), []byte{byte(4 + len(data)), 1}, data)
}

func padToEven(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }

func bothEndian16(n int) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, uint16(n)), uint16(n))
}

func bothEndian32(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}
