package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
)

// poolerSettings takes Postgres's port, the pooler's own, and the file of users. Server connections go
// round, so that a client which counts on getting the same one again fails at once.
const poolerSettings = `[databases]
* = host=` + loopback + ` port=%d auth_user=` + postgresUser + `

[pgbouncer]
listen_addr = ` + loopback + `
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
server_round_robin = 1
max_client_conn = 900
log_connections = 0
log_disconnections = 0
`

// planPooler plans a PgBouncer in front of every database.
func (s *stack) planPooler(c *cluster, db database) (*server, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		// Debian's place for it is on no ordinary user's PATH.
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return nil, errors.New("found no PgBouncer: run `make setup`, or put pgbouncer on PATH")
		}
	}
	port, err := s.ports.pick("pooler", 6432)
	if err != nil {
		return nil, err
	}
	s.export("DATABASE_POOLER", address(port))
	const settings, users = "pgbouncer.ini", "pgbouncer-users.txt"
	err = errors.Join(
		c.writeFile(users, fmt.Sprintf("%q %q\n", postgresUser, db.Password)),
		c.writeFile(settings, fmt.Sprintf(poolerSettings, db.Port, port, inherited(users))))
	return &server{
		name:       "pooler",
		address:    address(port),
		logPath:    s.logPath("pooler"),
		stopSignal: syscall.SIGKILL, // It holds no data, and its releases differ on which signal means "now".
		command: func() (*exec.Cmd, error) {
			return c.command(context.Background(), program, inherited(settings)), nil
		},
		probe: database{Port: port, Password: db.Password}.ping,
	}, err
}
