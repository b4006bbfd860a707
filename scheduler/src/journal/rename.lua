-- Puts a whole upload in its place. A file that was lasting stays so.
-- KEYS: the upload, the file. ARGV: the seconds for which any other is kept.
local is_lasting = redis.call('TTL', KEYS[2]) == -1
redis.call('RENAME', KEYS[1], KEYS[2])
if is_lasting then
  redis.call('PERSIST', KEYS[2])
else
  redis.call('EXPIRE', KEYS[2], ARGV[1])
end
