package pve

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

var (
	checksums = map[string]func() hash.Hash{
		"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	}
	fileNames = map[string]*regexp.Regexp{
		"iso":    whole(`(?i).+\.(iso|img)`),
		"import": whole(`.+\.(qcow2|raw|vmdk|ova)`),
		"vztmpl": whole(`.+\.tar(\.(gz|xz|zst|bz2))?`),
	}
	unsafeInName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
)

func (s *Server) transferRoutes() []route {
	const at = "POST /nodes/{node}/storage/{storage}"
	store := s.on("/storage/{storage}", "Datastore.AllocateTemplate")
	storeAndFetch := func(c *call) error {
		if err := store(c); err != nil || s.can(c, "/", "Sys.Audit") && s.can(c, "/", "Sys.Modify") {
			return err
		}
		return s.need(c, "/nodes/"+c.params["node"], "Sys.AccessNetwork")
	}
	file := params{
		"content":            enum("iso vztmpl import").required(),
		"filename":           textUpTo(255).required(),
		"checksum":           text.requires("checksum-algorithm"),
		"checksum-algorithm": enum("md5 sha1 sha224 sha256 sha384 sha512").requires("checksum"),
	}
	return []route{
		{pattern: at + "/upload", allow: store, params: file, local: true, handle: s.upload},
		{pattern: at + "/download-url", allow: storeAndFetch, handle: s.download,
			params: file.with("url", pattern(`https?://.*`).required()).with("compression", enum("gz lzo zst bz2")).with("verify-certificates", boolean)},
	}
}

// decodeUpload reads a multipart body, whose parts have one order only.
func (c *call) decodeUpload(body []byte, boundary string) error {
	expected := []string{"content", "checksum-algorithm", "checksum", "filename"}
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return fmt.Errorf("upload without a file: %w", err)
		}
		name := part.FormName()
		i := slices.Index(expected, name)
		if i < 0 {
			return fmt.Errorf("wrong field name '%s' for file upload, expected 'filename'", name)
		}
		expected = expected[i+1:]
		data, err := io.ReadAll(part)
		if err != nil {
			return err
		}
		if name == "filename" {
			c.params[name], c.file = part.FileName(), data
			return nil
		}
		c.params[name] = string(data)
	}
}

// destination is where an upload or download is to be stored.
func (s *Server) destination(c *call) (volumeKey, error) {
	st, err := s.storageOn(c.host, c.params["storage"])
	content := c.params["content"]
	name := unsafeInName.ReplaceAllString(path.Base(c.params["filename"]), "_")
	switch {
	case err != nil:
		return volumeKey{}, err
	case st.dir == "":
		return volumeKey{}, die("can't upload to storage type '%s', not a file based storage!", st.kind)
	case !st.holds(content):
		return volumeKey{}, die("storage '%s' is not configured for content-type '%s'", st.id, content)
	case !fileNames[content].MatchString(name):
		return volumeKey{}, badParam("filename", "wrong file extension")
	}
	return st.key(c.host, content+"/"+name), nil
}

func (s *Server) store(key volumeKey, data []byte) {
	s.volumes[key] = &volume{data: data, size: int64(len(data)), created: time.Now()}
}

func verifyChecksum(c *call, data []byte) error {
	if !c.has("checksum") {
		return nil
	}
	h := checksums[c.params["checksum-algorithm"]]()
	h.Write(data)
	if got := hex.EncodeToString(h.Sum(nil)); !strings.EqualFold(got, c.params["checksum"]) {
		return die("checksum mismatch: got '%s' != expect '%s'", got, c.params["checksum"])
	}
	return nil
}

func (s *Server) upload(c *call) (any, error) {
	key, err := s.destination(c)
	switch {
	case err != nil:
		return nil, err
	case c.file == nil:
		return nil, die("missing temporary file name")
	case c.host.offline:
		return nil, die("can't activate storage '%s' on node '%s': ssh: connect to host %s port 22: No route to host", key.storage.id, c.host.name, c.host.address)
	}
	return s.fork(c, s.entry(), "imgcopy", "", func(t *task) error {
		t.log = append(t.log, "target node: "+c.host.name, "target file: "+key.file())
		s.toil()
		if err := verifyChecksum(c, c.file); err != nil {
			return err
		}
		s.store(key, c.file)
		return nil
	}).upid, nil
}

func (s *Server) download(c *call) (any, error) {
	key, err := s.destination(c)
	if err != nil {
		return nil, err
	}
	return s.fork(c, c.host, "download", path.Base(key.name), func(t *task) (err error) {
		if c.has("compression") && key.content() != "iso" {
			return die("decompression not supported for %s", key.content())
		}
		t.log = append(t.log, fmt.Sprintf("downloading %s to %s", c.params["url"], key.file()))
		if existing := s.volumes[key]; existing != nil {
			if c.has("checksum") && verifyChecksum(c, existing.data) == nil {
				return nil
			}
			return die("refusing to override existing file '%s'", key.file())
		}
		s.toil()
		var data []byte
		s.unlocked(func() { data, err = s.fetch(t.ctx, c.params["url"]) })
		if err != nil {
			// The exit status is wget's. Only the log has the cause.
			t.log = append(t.log, err.Error())
			if errors.Is(err, errRefused) {
				return die("download failed: exit code 8")
			}
			return die("download failed: exit code 4")
		}
		if err := verifyChecksum(c, data); err != nil {
			return err
		}
		if data, err = decompress(c.params["compression"], data); err != nil {
			return die("decompression failed: %v", err)
		}
		s.store(key, data)
		s.downloads[key.volid()]++
		return nil
	}).upid, nil
}

var errRefused = errors.New("ERROR")

func (s *Server) fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w %d: %s", errRefused, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxFile))
}

// dial keeps the lab on this machine. It does not even resolve a name.
func (s *Server) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || (!to.Addr().IsLoopback() && !s.opts.Net.Contains(to.Addr())) {
		return nil, fmt.Errorf("the lab reaches loopback addresses only, not %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func decompress(compression string, data []byte) ([]byte, error) {
	packed := bytes.NewReader(data)
	switch compression {
	case "":
		return data, nil
	case "bz2":
		return io.ReadAll(bzip2.NewReader(packed))
	case "gz":
		r, err := gzip.NewReader(packed)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case "zst":
		return zstd.DecodeTo(nil, data)
	}
	return nil, fmt.Errorf("the lab cannot read %s", compression)
}
