# The R side of run_r in peers.py. Arguments: a package, then the expressions to send back.
local({
  read_array <- function(path) {
    numbers <- readBin(path, "double", file.size(path) / 8)
    header <- seq_len(1 + numbers[1])
    if (numbers[1] < 2) numbers[-header] else array(numbers[-header], numbers[header[-1]])
  }
  write_array <- function(value, path) {
    shape <- if (is.null(dim(value))) length(value) else dim(value)
    writeBin(as.double(c(length(shape), shape, value)), path)
  }
  on_linux <- file.exists("/proc/self/status")
  status_bytes <- function(name) {
    if (!on_linux) return(NaN)
    1024 * as.double(gsub("\\D", "", grep(name, readLines("/proc/self/status"), value = TRUE)))
  }

  arguments <- commandArgs(trailingOnly = TRUE)
  if (!suppressMessages(require(arguments[1], character.only = TRUE))) quit(status = 3)
  for (path in Sys.glob("*.in")) assign(sub("\\.in$", "", path), read_array(path), globalenv())
  source("setup.R")

  gc()
  if (on_linux) cat("5", file = "/proc/self/clear_refs")
  resident <- status_bytes("VmRSS")
  start <- Sys.time()
  source("timed.R")
  seconds <- as.double(Sys.time() - start, units = "secs")
  write_array(c(seconds, status_bytes("VmHWM") - resident), "cost.out")

  for (i in seq_along(arguments[-1])) {
    write_array(eval(str2lang(arguments[i + 1]), globalenv()), paste0(i, ".out"))
  }
})
