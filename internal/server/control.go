package server

import "github.com/stowmq/stowmq/internal/front/mgmt"

func (in *instance) control() mgmt.Control {
	return mgmt.Control{
		Shutdown: func() {
			select {
			case in.shutdownAsked <- struct{}{}:
			default:
			}
		},
	}
}
