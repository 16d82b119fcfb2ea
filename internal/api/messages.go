package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// shownBodyBytes is how much of a body a view.Message holds.
const shownBodyBytes = 256 << 10

// MessageRef names one message. It is exported because huma reads only exported embedded structs.
type MessageRef struct {
	ID    string `path:"id" doc:"Reprise's number for the message, or its RocketMQ message ID."`
	Route string `query:"route" doc:"Chooses among the routes that hold one message ID."`
}

type bodyInput struct {
	MessageRef
	Revision int `query:"revision" minimum:"0" maximum:"1000000" doc:"1 is the original of an edited message. The default is the present body."`
}

type bodyOutput struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

type editInput struct {
	MessageRef
	Body wire.EditRequest
}

func (s *Server) registerMessages() {
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "get-message", Method: http.MethodGet, Path: "/messages/{id}", Summary: "Show a message"}, s.getMessage)
	register(s, wire.RoleRead, huma.Operation{
		OperationID: "get-body", Method: http.MethodGet, Path: "/messages/{id}/body", Summary: "Download a message's body",
		Responses: map[string]*huma.Response{"200": {Content: map[string]*huma.MediaType{"application/octet-stream": {}}}},
	}, s.getBody)
	register(s, wire.RoleOperate, huma.Operation{OperationID: "edit-message", Method: http.MethodPost, Path: "/messages/{id}/edit", Summary: "Edit a dead letter"}, s.editMessage)
}

func (s *Server) resolve(ctx context.Context, ref MessageRef) (int64, error) {
	if err := s.checkRoute(ctx, ref.Route); err != nil {
		return 0, err
	}
	ids, err := s.store.Named(ctx, ref.ID, ref.Route)
	switch {
	case err != nil:
		return 0, err
	case len(ids) == 0:
		return 0, problem(http.StatusNotFound, "there is no message %q: Reprise holds only messages that have failed, and finished ones expire", ref.ID)
	case len(ids) > 1:
		return 0, problem(http.StatusConflict, "several messages have the ID %q: give the route, or one of Reprise's own IDs %v", ref.ID, ids)
	}
	return ids[0], nil
}

func (s *Server) getMessage(ctx context.Context, in *MessageRef) (*reply[view.Message], error) {
	id, err := s.resolve(ctx, *in)
	if err != nil {
		return nil, err
	}
	return s.showMessage(ctx, id)
}

func (s *Server) showMessage(ctx context.Context, id int64) (*reply[view.Message], error) {
	m, body, err := s.store.Inspect(ctx, id)
	if err == nil && callerOf(ctx).has(wire.RoleRead) {
		err = s.store.RecordReading(ctx, id, change(ctx, ""))
	}
	m.WorkflowURL = s.workflowURL(m.WorkflowID)
	for i, workflow := range m.Workflows {
		m.Workflows[i].URL = s.workflowURL(workflow.ID)
	}
	shown := body[:min(len(body), shownBodyBytes)]
	m.Cut = len(shown) < len(body)
	if utf8.Valid(body) {
		m.Text = strings.ToValidUTF8(string(shown), "")
	} else {
		m.Base64 = shown
	}
	return respond(m, err)
}

func (s *Server) getBody(ctx context.Context, in *bodyInput) (*bodyOutput, error) {
	id, err := s.resolve(ctx, in.MessageRef)
	if err != nil {
		return nil, err
	}
	body, err := s.store.Body(ctx, id, in.Revision)
	if errors.Is(err, store.ErrNotFound) {
		err = problem(http.StatusNotFound, "message %d has no revision %d: each edit adds one", id, in.Revision)
	} else if err == nil {
		err = s.store.RecordReading(ctx, id, change(ctx, ""))
	}
	return &bodyOutput{"application/octet-stream", fmt.Sprintf(`attachment; filename="message-%d.bin"`, id), body}, err
}

func (s *Server) editMessage(ctx context.Context, in *editInput) (*reply[view.Message], error) {
	request := &in.Body
	switch {
	case request.Body != nil && request.BodyBase64 != nil:
		return nil, problem(http.StatusUnprocessableEntity, "give body or body_base64, not both")
	case request.NewRound && !request.Redrive:
		return nil, problem(http.StatusUnprocessableEntity, "new_round needs redrive to be true")
	case request.Body == nil && request.BodyBase64 == nil && len(request.SetProperties)+len(request.RemoveProperties) == 0 && !request.Redrive:
		return nil, problem(http.StatusUnprocessableEntity, "the edit changes nothing: give a body, or properties to set or remove")
	}
	id, err := s.resolve(ctx, in.MessageRef)
	if err != nil {
		return nil, err
	}
	edit := store.Edit{Generation: request.Generation, Apply: func(m *reprise.Message) error { return applyEdit(request, m) }}
	if request.Redrive {
		edit.Redrive = &store.Redrive{NewRound: request.NewRound}
	}
	if err := s.store.Edit(ctx, id, edit, change(ctx, request.Reason)); err != nil {
		return nil, err
	}
	return s.showMessage(ctx, id)
}

func applyEdit(request *wire.EditRequest, m *reprise.Message) error {
	// A broker may allow more than the limit, and such a message must still be editable.
	bodyLimit := max(wire.MaxBodyBytes, len(m.Body))
	if request.Body != nil {
		m.Body = []byte(*request.Body)
	} else if request.BodyBase64 != nil {
		m.Body = request.BodyBase64
	}
	for _, name := range request.RemoveProperties {
		if _, ok := m.Properties[name]; !ok {
			return problem(http.StatusUnprocessableEntity, "the message has no property %q to remove", name)
		}
		delete(m.Properties, name)
	}
	maps.Copy(m.Properties, request.SetProperties)
	return checkSize(m, bodyLimit)
}

func checkSize(m *reprise.Message, bodyLimit int) error {
	if len(m.Body) > bodyLimit {
		return problem(http.StatusRequestEntityTooLarge, "the body has %d bytes, over the limit of %d", len(m.Body), bodyLimit)
	}
	// With separators, as RocketMQ counts them, so that empty entries are not free.
	size := len(m.ID) + len(m.Topic) + len(m.Tag)
	for _, key := range m.Keys {
		size += len(key) + 1
	}
	for name, value := range m.Properties {
		size += len(name) + len(value) + 2
	}
	if size > wire.MaxHeaderBytes {
		return problem(http.StatusRequestEntityTooLarge, "the ID, topic, tag, keys and properties have %d bytes, over the limit of %d", size, wire.MaxHeaderBytes)
	}
	return nil
}
