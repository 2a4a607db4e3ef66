package e2e

// release01 is the commit of release 0.1.
const release01 = "ab83991"
