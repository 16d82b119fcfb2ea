package main

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

const (
	postgresUser    = "reprise"
	repriseDatabase = "reprise"
	adminDatabase   = "postgres"
	withoutTLS      = "sslmode=disable"
)

// Durability settings are left at Postgres's defaults, which are on.
var postgresSettings = []string{
	"listen_addresses=" + loopback,
	"unix_socket_directories=",
	"max_connections=400",
	"shared_buffers=512MB",
	"max_wal_size=4GB",
	"work_mem=16MB",
	"random_page_cost=1.1",
}

// database says how to log in to the stack's Postgres.
type database struct {
	Port     int
	Password string
}

func (d database) url(name string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(postgresUser, d.Password),
		Host:     address(d.Port),
		Path:     name,
		RawQuery: withoutTLS,
	}
	return u.String()
}

func (d database) ping(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, d.url(adminDatabase))
	if err != nil {
		return err
	}
	return errors.Join(conn.Ping(ctx), conn.Close(ctx))
}

// ifMissing calls create, with an administrator's connection, unless the named
// database exists.
func (d database) ifMissing(ctx context.Context, name string, create func(admin *pgx.Conn) error) error {
	admin, err := pgx.Connect(ctx, d.url(adminDatabase))
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close(ctx) }()
	var exists bool
	err = admin.QueryRow(ctx, "select exists (select from pg_database where datname = $1)", name).Scan(&exists)
	if err != nil || exists {
		return err
	}
	return create(admin)
}

// planPostgres plans the primary and, with their flags, its standby and its pooler.
func (s *stack) planPostgres(ctx context.Context) (chain, database, error) {
	c, err := openCluster(ctx, filepath.Join(s.opts.dataDir, "postgres"))
	if err != nil {
		return nil, database{}, err
	}
	password, err := os.ReadFile(c.path(passwordFile))
	if err != nil {
		return nil, database{}, err
	}
	port, err := s.ports.pick("postgres", 5432)
	if err != nil {
		return nil, database{}, err
	}
	db := database{Port: port, Password: string(password)}
	exported, settings := db.url(repriseDatabase), slices.Clone(postgresSettings)
	if s.opts.databaseTLS {
		if err := c.writeCertificates(); err != nil {
			return nil, db, err
		}
		settings = append(settings, "ssl=on", "ssl_cert_file="+inherited("cert.pem"), "ssl_key_file="+inherited("key.pem"))
		exported = strings.Replace(exported, withoutTLS, "sslmode=verify-full&sslrootcert="+url.QueryEscape(c.path("ca.pem")), 1)
	}
	s.export("DATABASE_URL", exported)

	primarySettings := settings
	if s.opts.standby {
		primarySettings = append(slices.Clip(settings), "synchronous_standby_names=*")
	}
	primary := s.postgresServer("postgres", c, primaryData, port, primarySettings)
	primary.probe = func(ctx context.Context) error {
		return db.ifMissing(ctx, repriseDatabase, func(admin *pgx.Conn) error {
			// A standby starts only after this.
			if _, err := admin.Exec(ctx, "set synchronous_commit = local"); err != nil {
				return err
			}
			_, err := admin.Exec(ctx, "create database "+repriseDatabase)
			return err
		})
	}
	servers := chain{primary}
	if s.opts.standby {
		standby, err := s.planStandby(c, db, settings)
		if err != nil {
			return nil, db, err
		}
		servers = append(servers, standby)
	}
	if s.opts.pooler {
		pooler, err := s.planPooler(c, db)
		if err != nil {
			return nil, db, err
		}
		servers = append(servers, pooler)
	}
	return servers, db, nil
}

// postgresServer lacks its probe.
func (s *stack) postgresServer(name string, c *cluster, data string, port int, settings []string) *server {
	args := []string{"-D", inherited(data), "-p", strconv.Itoa(port)}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return &server{
		name:       name,
		address:    address(port),
		logPath:    s.logPath(name),
		stopSignal: syscall.SIGINT, // fast shutdown: does not wait for clients to leave
		command: func() (*exec.Cmd, error) {
			// After a kill -9 the process ID in this file may belong to anything. The
			// lock on the data directory already keeps a second server out.
			err := removeIfPresent(c.path(data + "/postmaster.pid"))
			return c.command(context.Background(), "postgres", args...), err
		},
	}
}

// planStandby plans a server that copies the primary when it first starts, and then follows it.
func (s *stack) planStandby(c *cluster, primary database, settings []string) (*server, error) {
	port, err := s.ports.pick("standby", 5433)
	if err != nil {
		return nil, err
	}
	s.export("DATABASE_STANDBY", address(port))
	standby := s.postgresServer("standby", c, standbyData, port, settings)
	standby.probe = database{Port: port, Password: primary.Password}.ping
	start := standby.command
	standby.command = func() (*exec.Cmd, error) {
		if _, err := os.Stat(c.path(standbyData)); errors.Is(err, fs.ErrNotExist) {
			backup := c.command(context.Background(), "pg_basebackup", "--write-recovery-conf", "--checkpoint", "fast",
				"--no-sync", "--host", loopback, "--port", strconv.Itoa(primary.Port), "--username", postgresUser)
			backup.Env = append(backup.Env, "PGPASSWORD="+primary.Password)
			if err := c.makeData(standbyData, backup); err != nil {
				return nil, err
			}
		}
		return start()
	}
	return standby, nil
}

func (c *cluster) writeCertificates() error {
	files, err := newCertificates()
	for name, content := range files {
		err = errors.Join(err, c.writeFile(name, content))
	}
	return err
}
