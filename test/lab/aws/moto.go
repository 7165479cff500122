package aws

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/kubectl-pools/kubectl-pools/test/lab/child"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const motoPort = 5000

// moto listens on the address after the proxy's.
func (c *Cloud) moto() netip.AddrPort {
	return netip.AddrPortFrom(c.opts.Net.Addr().Next().Next(), motoPort)
}

// startMoto returns once it listens.
func (c *Cloud) startMoto() error {
	if _, err := os.Stat(c.opts.Moto); err != nil {
		return fmt.Errorf("moto is not installed: %w\nhint: run test/tools.sh", err)
	}
	catalog := filepath.Join(c.opts.Dir, "amis.json")
	images, err := json.Marshal(c.publishImages())
	if err = errors.Join(err, os.MkdirAll(c.opts.Dir, 0o700), os.WriteFile(catalog, images, 0o600)); err != nil {
		return err
	}
	cmd := exec.CommandContext(c.ctx, c.opts.Moto, "--host", c.moto().Addr().String(), "--port", strconv.Itoa(motoPort))
	cmd.Dir, cmd.Env = c.opts.Dir, []string{
		"PATH=/usr/bin:/bin", "HOME=" + c.opts.Dir, "TMPDIR=" + c.opts.Dir, "AWS_EC2_METADATA_DISABLED=true", "MOTO_AMIS_PATH=" + catalog,
		"MOTO_ENABLE_AMI_VALIDATION=true", "MOTO_ENABLE_KEYPAIR_VALIDATION=true", "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION=true",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.tasks.Go(func() {
		if err := child.Run(cmd, filepath.Join(c.opts.Dir, "moto.log")); c.ctx.Err() == nil {
			log.Printf("aws: moto has ended: %v", err)
			c.end(fmt.Errorf("moto has ended: %w", err))
		}
	})

	for kube.Sleep(c.ctx, 50*time.Millisecond) {
		if conn, err := net.Dial("tcp4", c.moto().String()); err == nil {
			return conn.Close()
		}
	}
	return context.Cause(c.ctx)
}

// A call is a request in the query protocol of EC2, Elastic Load Balancing, IAM and STS.
type call struct {
	service, region string
	params          url.Values
}

func (r call) action() string { return r.params.Get("Action") }

// list returns the values of NAME.1, NAME.2 and so on.
func (r call) list(name string) []string {
	var values []string
	for i := 1; r.params.Has(name + "." + strconv.Itoa(i)); i++ {
		values = append(values, r.params.Get(name+"."+strconv.Itoa(i)))
	}
	return values
}

func newCall(service, action string, pairs ...string) call {
	params := url.Values{"Action": {action}, "Version": {map[string]string{"ec2": "2016-11-15", "iam": "2010-05-08", balancing: "2015-12-01"}[service]}}
	for i := 0; i < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
	}
	return call{service, Region, params}
}

// An answer is a status and its XML.
type answer struct {
	status int
	body   []byte
}

func (a answer) ok() bool { return a.status == http.StatusOK }

// refusal is an error in EC2's shape.
func refusal(status int, code, format string, args ...any) answer {
	body, _ := xml.Marshal(struct { // Strings always encode.
		XMLName   xml.Name `xml:"Response"`
		Code      string   `xml:"Errors>Error>Code"`
		Message   string   `xml:"Errors>Error>Message"`
		RequestID string
	}{Code: code, Message: fmt.Sprintf(format, args...), RequestID: uuid.NewString()})
	return answer{status, append([]byte(xml.Header), body...)}
}

func internalError() answer {
	return refusal(http.StatusInternalServerError, "InternalError", "An internal error has occurred")
}

// send passes a call to moto, which finishes it whether or not the client waits.
func (c *Cloud) send(r call) answer {
	a, err := c.post(r)
	if err != nil {
		log.Printf("aws: %s: %v", r.action(), err)
		return internalError()
	}
	return a
}

func (c *Cloud) post(r call) (answer, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+c.moto().String(), strings.NewReader(r.params.Encode()))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Moto takes the service and the region from here, and checks no signature.
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=lab/20250101/"+r.region+"/"+r.service+"/aws4_request, SignedHeaders=host, Signature=0")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, body}, err
}

// ask makes a call of the lab's own, which is neither counted nor broken. into may be nil.
func (c *Cloud) ask(r call, into any) error {
	a := c.send(r)
	if !a.ok() {
		return fmt.Errorf("%s: status %d: %s", r.action(), a.status, a.body)
	}
	if into == nil {
		return nil
	}
	return xml.Unmarshal(a.body, into)
}

func (c *Cloud) ec2(into any, action string, pairs ...string) error {
	return c.ask(newCall("ec2", action, pairs...), into)
}
