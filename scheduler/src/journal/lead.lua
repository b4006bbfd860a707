-- Takes the lead, unless another scheduler holds the lease.
-- KEYS: format, owner, lease, sequence. ARGV: format version, old token, new token, lease in ms.
-- Returns the stored format version, and the sequence number or -1.
local format = tonumber(redis.call('GET', KEYS[1]) or ARGV[1])
local holder = redis.call('GET', KEYS[3])
if format > tonumber(ARGV[1]) or (holder and holder ~= ARGV[2]) then
  return {format, -1}
end
-- A Redis that is full refuses a script's first write only if that takes memory, and never its later ones.
redis.call('DEL', KEYS[3])
redis.call('MSET', KEYS[1], ARGV[1], KEYS[2], ARGV[3])
redis.call('SET', KEYS[3], ARGV[3], 'PX', ARGV[4])
return {format, tonumber(redis.call('GET', KEYS[4]) or 0)}
