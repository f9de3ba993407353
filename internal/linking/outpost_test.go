package linking

import "time"

func init() { checkInterval = 200 * time.Millisecond }
