"""How long a save and its readers wait before they act, in seconds.

core/base/timing.h has the kernels' side of the same table. Tests shorten all the waits alike
with TFSNAP_TIME_SCALE, which must be the same in every process of a save.
"""

import os

_SCALE = float(os.environ.get("TFSNAP_TIME_SCALE", 1))

# Writers report on each part twice a second. After this much silence, the part goes to another.
PART_OVERDUE = 6 * _SCALE
# A part whose writer is alive, but has neither got on nor kept a processor at work for this long,
# gets a second attempt.
PART_STALLED = 20 * _SCALE
# A save fails once no worker has been able to do anything for this long. By then each has tried
# three times.
ALL_WORKERS_FAIL = 5 * _SCALE
# The same, if a worker that has not failed has been heard at some time.
WELL_WORKER_AWAY = 120 * _SCALE
# NFS goes on saying that a file is missing for up to a minute after another host has made it.
STALE_LOOKUP = 75 * _SCALE
DISPATCHER_DOWN = 120 * _SCALE
# A caller stops waiting for another's delete once that has not got on for this long.
DELETE_STALLED = 120 * _SCALE
# With no report from any writer for this long, the coordinator asks whether the dispatcher is up.
WRITERS_SILENT = 2 * _SCALE
# Between the coordinator's looks at which parts are overdue.
PART_CHECK = 0.25 * _SCALE

LEASE_RENEWAL = 1 * _SCALE
# A lease that has not been renewed for this long belongs to a dead coordinator.
LEASE_EXPIRY = 8 * _SCALE

# Before `load` first logs that it is waiting for a save to begin.
FIRST_LOG = 5 * _SCALE

# In a reader, a Python function that takes longer counts as hung, unless the user says otherwise.
LONGEST_CALL_S = 300.0
