"""The numbering of a warp's scoreboard entries, which instructions name by tag."""

CLEAR = 0  # never written, so waiting for it takes no time
DISCARD = 1  # no instruction waits for it
PENDING_BULK_STORES = 2  # busy until the warp's bulk stores have read their data from shared memory
FIRST_FREE_TAG = 3
GROUP_QUEUES = 3  # cp.async, bulk copies and wgmma each commit their own groups
GROUP_RING = 8  # the tags of one such queue, which its groups use in turn
