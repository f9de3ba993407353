package broker

import (
	"errors"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

