package control

// OpUnlisted records that a hub at Origin has refused a call to the tool Name.
const OpUnlisted Op = "unlisted"
