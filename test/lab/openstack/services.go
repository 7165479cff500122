package openstack

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"
	"time"

	pki "github.com/siderolabs/crypto/x509"

	"github.com/kubectl-pools/kubectl-pools/test/lab/child"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

//go:embed recipe/*.tmpl recipe/*.py recipe/*.yaml recipe/lab.egg-info
var recipe embed.FS

const (
	// shareDir is where install.sh unpacks the stock WSGI pipelines.
	shareDir = "/usr/local/share/openstack-lab"
	// socket is relative to the services' folder, whose own path may be too long for one.
	socket = "db/db.sock"
)

// A service is an entry of the catalog.
type service struct {
	Name, Type string
	Port       uint16
	Path       string
}

var (
	keystone = service{"keystone", "identity", 5000, "/v3"}
	glance   = service{"glance", "image", 9292, ""}
	nova     = service{"nova", "compute", 8774, "/v2.1"}
	neutron  = service{"neutron", "network", 9696, ""}
	octavia  = service{"octavia", "load-balancer", 9876, ""}
	cinder   = service{"cinder", "volumev3", 8776, "/v3/%(project_id)s"}
	services = []service{keystone, {"placement", "placement", 8778, ""}, glance, nova, neutron, octavia, cinder}
)

// startServices returns once all of them listen.
func (c *Cloud) startServices() error {
	if _, err := os.Stat(shareDir); err != nil {
		return errors.New("OpenStack is not installed\nhint: on Debian 12, run test/lab/openstack/install.sh")
	}
	if err := c.configure(); err != nil {
		return err
	}
	c.run("mariadb", "/usr/sbin/mariadbd", "--no-defaults", "--user=root", "--datadir="+c.path("db"), "--socket="+filepath.Base(socket),
		"--skip-networking", "--skip-grant-tables", "--character-set-server=utf8", "--innodb-flush-log-at-trx-commit=0",
		"--debug-no-sync", "--max-connections=500")
	if err := c.awaitFile(socket); err != nil {
		return err
	}
	statements := "create database nova_api; create database nova_cell0;"
	for _, s := range services {
		statements += "create database " + s.Name + ";"
	}
	if output, err := c.command("/usr/bin/mariadb", "--no-defaults", "--socket="+socket, "--execute", statements).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot create the databases: %w: %s", err, output)
	}
	for _, s := range services {
		c.run(s.Name, "/usr/bin/python3", c.path("serve.py"), s.Name)
	}
	for _, s := range services {
		if err := c.awaitFile(s.Name + ".ready"); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) path(elements ...string) string {
	return filepath.Join(c.opts.Dir, filepath.Join(elements...))
}

// configure fills the services' folder.
func (c *Cloud) configure() error {
	files, err := fs.Sub(recipe, "recipe")
	if err != nil {
		return err
	}
	if err := os.CopyFS(c.opts.Dir, files); err != nil {
		return err
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"words": strings.Fields,
		"database": func(name string) string {
			return "mysql+pymysql://root@localhost/" + name + "?charset=utf8&unix_socket=" + socket
		},
	}).ParseFS(files, "*.tmpl")
	if err != nil {
		return err
	}
	for _, s := range services {
		var conf bytes.Buffer
		state := c.path("state", s.Name)
		err = errors.Join(err, os.MkdirAll(state, 0o700), templates.ExecuteTemplate(&conf, s.Name+".conf.tmpl", map[string]any{
			"Name": s.Name, "Dir": c.opts.Dir, "State": state, "Share": shareDir, "Address": c.internal(), "Public": c.public(), "Page": c.opts.Page,
		}), os.WriteFile(c.path(s.Name+".conf"), conf.Bytes(), 0o600))
	}
	fernetKey := base64.URLEncoding.AppendEncode(nil, []byte(rand.Text() + rand.Text())[:32])
	return errors.Join(err, os.Mkdir(c.path("db"), 0o700), c.writeAmphoraCA(), os.WriteFile(c.path("state", keystone.Name, "0"), fernetKey, 0o600))
}

func (c *Cloud) writeAmphoraCA() error {
	ca, err := pki.NewSelfSignedCertificateAuthority(pki.ECDSA(true), pki.Organization("lab"))
	if err != nil {
		return err
	}
	return os.WriteFile(c.path("amphora-ca.pem"), append(ca.CrtPEM, ca.KeyPEM...), 0o600)
}

// command prepares a program whose process group is killed when the cloud closes. Its state needs no clean stop.
func (c *Cloud) command(program string, args ...string) *exec.Cmd {
	catalog, _ := json.Marshal(services) // Strings and numbers always encode.
	cmd := exec.CommandContext(c.ctx, program, args...)
	cmd.Dir, cmd.Env = c.opts.Dir, []string{
		"PATH=/usr/sbin:/usr/bin", "HOME=" + c.opts.Dir, "TMPDIR=" + c.opts.Dir, "EVENTLET_NO_GREENDNS=yes",
		"LAB_ADDRESS=" + c.internal().String(), "LAB_PUBLIC=" + c.public().String(), "LAB_SERVICES=" + string(catalog),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run keeps a program going. If it ends, so does the cloud.
func (c *Cloud) run(name, program string, args ...string) {
	c.tasks.Go(func() {
		if err := child.Run(c.command(program, args...), c.path(name+".log")); c.ctx.Err() == nil {
			log.Printf("openstack: %s has ended: %v", name, err)
			c.end(fmt.Errorf("%s has ended: %w", name, err))
		}
	})
}

func (c *Cloud) awaitFile(name string) error {
	for kube.Sleep(c.ctx, 100*time.Millisecond) {
		if _, err := os.Stat(c.path(name)); err == nil {
			return nil
		}
	}
	return context.Cause(c.ctx)
}

// public is the proxy's address, and internal that of the services behind it.
func (c *Cloud) public() netip.Addr   { return c.opts.Net.Addr().Next() }
func (c *Cloud) internal() netip.Addr { return c.public().Next() }
