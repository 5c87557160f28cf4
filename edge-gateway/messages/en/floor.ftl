# What commands, events and pages all say. A refusal names its cause, and what to do.

## Refusals

for-this-hub = { $name } is for this hub; empty it
container-first = scan a container's label first
goes-elsewhere = { $item } goes to { $own }, and { $name } to { $destination }
is-held = { $number } is held; take it to the hold area
has-ended = { $number } is { $status }; take it aside
is-sealed = { $name } is sealed; open it again, or use another
container-full = { $name } has { $limit } items, which is the limit
too-many-out = { $limit } items have come out, which is the limit; close the container
not-in-use = { $name } is not in use here; open it, or begin to unload it
being-unloaded = { $name } is being unloaded; close it first
is-a-parcel = { $name } is a parcel's number; give the container another name
too-many-containers = { $limit } containers are in use, which is the limit; close some
needs-outline = { $name } is not in use here; say what kind it is and where it goes
in-use-otherwise = { $name } is in use as a { $kind } for { $destination }; close it first
being-loaded = { $name } is being loaded here; unpack what should not be in it
inside-another = { $name } is in { $outer }, and leaves with it; close that, or offload { $name }
has-held-parcels = { $name } has held parcels ({ $count }): { $parcels }; take them out
no-such-alert = no open alert has the number { $id }
still-on-its-way = { $name } is on its way here, and has a manifest; unload it when it comes
no-such-container = this hub knows no container { $name }
too-many-hubs = list at most { $limit } further hubs, or make it mixed
names-no-parcel = this names no parcel that the hub knows of: { $cause }
bad-container-name = a scanner could not read { $code } as a container's name; use up to 40 Latin letters and digits, as in BAG-17
no-such-parcel = this hub knows nothing of { $number }
void-needs-reason = a void needs a reason
not-a-scan = only a parcel's scan can be voided, and this is not one; undo an order or an unpacking by its opposite
no-such-event = this hub's journal has no event { $id }
no-printer = no printer is set up; add [printer] with connect = "HOST:9100", or give a label that is printed already
bad-label = a scanner could not read that label as a number; use up to 40 Latin letters and digits
label-of-another = { $label } is a label of { $other }; take another
label-in-use = { $label } is in use already; take another
no-such-plan = this hub has no version { $version } of the sort plan
no-earlier-plan = no earlier plan is kept; the one in use stays
chute-and-state = give both chute and state, or neither
open-it-first = { $name } is not in use here; open it first
which-container = say which container to pack into
no-container-here = a container goes with pack or unload; leave it out
too-many-codes = { $count } codes are over the limit of { $limit }; send them in parts
no-such-no-read = { $id } is no no-read, or has been keyed in already or dismissed; enter the parcel as a scan of its own
no-read-at-container = that no-read was at a container; enter the parcel as a scan of its own, with the container
too-late = { $number } is { $status } already, so it is too late for that
not-held = { $number } has no { $kind } hold to release; check the kind
no-exception = { $number } has no exception to resolve
bad-file = { $cause }
too-few-digits = no parcel or container has that name; give at least the last { $count } digits of a number

## Accounts

bad-password = a password has { $least } to { $most } characters
name-taken = there is an account named { $name } already
no-such-account = there is no account named { $name }
last-supervisor = { $name } is the last supervisor who can sign in; add another first
bad-badge = a badge has { $least } to { $most } characters
badge-is-a-parcel = that badge reads as a parcel's number; issue a new one instead
badge-taken = that badge is somebody else's

## Alerts

advice-unknown_parcels = Parcels are here that the hub has no details of; check the link, or import their shipments.
advice-wrong_hub = Parcels are here that are not routed through this hub; send them on.
advice-conflict = Parcels were scanned after their ending, or leaving while held; find them.
advice-hold_missed = Held parcels have got past their hold; find them, or tell the next hub.
advice-hold-left = Held parcels have left; tell the next hub or the driver.
advice-short = Parcels on the manifest did not come out; search the container, and tell the sending hub.
advice-dwelling = Parcels have been here for too long with no scan; look for them.
advice-lost = Parcels have had no scan for so long that they count as lost.
advice-scanner-down = It is down: { $cause }.
advice-scanner-idle = It has stopped reading while others like it go on; check it, unless its line is shut.
advice-read-rate = It reads { $percent }% of parcels; clean it, and check its aim.
advice-link-down = The cloud cannot be reached, and events wait here: { $cause }.
advice-replica-old = New shipments and holds are not coming from the cloud; check the link, or import them.
advice-disk-failing = { $cause }.
advice-disk-low = Less than { $limit } MiB are free; make room.
advice-damaged-file = { $report } Have the disk checked; then delete this folder from the data folder.
advice-clock-past = This machine's clock shows a year long past; set it, or check NTP.
advice-clock-behind = This machine's clock is behind the cloud's; set it, or check NTP.
advice-clock-ahead = This machine's clock is ahead of the cloud's; set it, or check NTP.
